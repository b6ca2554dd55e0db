//! The program as `fence_diskmoor`.

use std::{io::Write, os::unix::process::CommandExt};

use diskmoor_sim::{
    Cloud, Power,
    unstable::{Class, Effect, Rule},
};
use diskmoor_tests::{Diskmoor, Outcome};

use crate::{diskmoor, simulated::Simulated};

fn with_arguments(cli: &Diskmoor, args: &[&str]) -> Outcome {
    Outcome::new(args, &cli.command(args).arg0("/usr/sbin/fence_diskmoor").output().unwrap())
}

/// As Pacemaker calls it: the flags become lines, and there are no arguments.
fn with_lines(cli: &Diskmoor, lines: &str) -> Outcome {
    let template = cli.command(&[]);
    let words: Vec<_> = template.get_args().map(|word| word.to_str().unwrap()).collect();
    let as_line = |pair: &[&str]| format!("{}={}\n", pair[0][2..].replace('-', "_"), pair[1]);
    let input = words.chunks(2).map(as_line).collect::<String>() + lines;
    let variables = template.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let bare = variables.fold(diskmoor(), |cli, (name, value)| cli.env(name, value));
    let mut child = bare.command(&[]).arg0("fence_diskmoor").spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    Outcome::new(&[&input], &child.wait_with_output().unwrap())
}

pub(crate) fn the_agent_fences_and_tells_the_status(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, gone, simulator, .. } = &sim;
    let asks = |action: &str| {
        let lines = format!(
            "# action=on\r\nplug={gone}\nnodename=db-1\n\n action = {action}\r\nplug={first}\nport={gone}"
        );
        with_lines(cli, &lines)
    };
    for (action, status, power) in [
        ("monitor", 0, Power::Running),
        ("status", 0, Power::Running),
        ("off", 0, Power::Stopped),
        ("OFF", 0, Power::Stopped),
        ("status", 2, Power::Stopped),
        ("on", 0, Power::Running),
    ] {
        asks(action).expect_status(status);
        assert_eq!(simulator.power(first).unwrap(), power, "{action}");
    }
    let before = simulator.counts().writes;
    with_arguments(cli, &["--action=reboot", &format!("--plug={first}")]).expect_status(0);
    assert_eq!(simulator.counts().writes, before + 2);
    assert_eq!(simulator.power(first).unwrap(), Power::Running);
    with_lines(cli, "action=monitor").expect_status(0);
    // This is the target that Pacemaker makes up.
    with_lines(cli, "action=validate-all\nplug=node1").expect_status(0);
}

pub(crate) fn the_agent_never_takes_a_failure_for_off(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, gone, simulator, .. } = &sim;
    with_lines(cli, &format!("action=off\nplug={first}\npin_acount=1")).expect_status(1);
    with_lines(cli, "action=validate-all\nplug=not/an id?").expect_status(1);
    for action in ["off", "reboot", "on", "status", "monitor"] {
        with_arguments(cli, &["-o", action, "-n", gone]).expect_status(1);
    }
    simulator.set_power(first, Power::HostLost).unwrap();
    with_arguments(cli, &["-o", "off", "-n", first, "--timeout", "2"]).expect_status(1);
    simulator.set_power(second, Power::Stopped).unwrap();
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Deny).on(Class::Read)));
    for action in ["off", "status"] {
        with_arguments(cli, &["-o", action, "-n", second]).expect_status(1);
    }
    with_arguments(cli, &["-o", "monitor", "--monitor-plug", second]).expect_status(1);
}

#[test]
fn wrong_usage_is_a_failure_and_never_status_2() {
    for (lines, complaint) in [
        ("", "--action"),
        ("action=explode", "explode"),
        ("action=off\nmonitor_plug=db-1", "plug"),
        ("action=status\nplug=db-1", "--provider"),
        ("action=status\nplug=db-1\ntimeout=soon", "such as 90s"),
        ("action=off\nplug=db-1\ndiscard_local_data=perhaps", "1 or 0"),
    ] {
        let stderr = with_lines(&diskmoor(), lines).expect_status(1).stderr;
        assert!(stderr.contains(complaint), "{lines}: {stderr}");
    }
    with_arguments(&diskmoor(), &["-o", "status", "--no-such-flag"]).expect_status(1);
    with_arguments(&diskmoor(), &["--help"]).expect_status(0);
}

#[test]
fn the_metadata_needs_no_cloud_and_lists_each_parameter() {
    let document = with_lines(&diskmoor(), "action=metadata").expect_status(0).stdout;
    for name in ["plug", "port", "provider", "pin_account", "discard_local_data"] {
        assert!(document.contains(&format!("<parameter name=\"{name}\"")), "{document}");
    }
    assert!(document.contains("<action name=\"validate-all\"/>"), "{document}");
}
