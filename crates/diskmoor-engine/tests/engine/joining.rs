use std::time::Duration;

use diskmoor_core::*;
use diskmoor_engine::Engine;
use tokio::time::sleep;

use crate::cloud::{Cloud, attach, unpaced};

/// A change reads, writes, polls after 500 ms and reads again. By now that read is on its way back.
const LATE: Duration = Duration::from_millis(525);

async fn detach(engine: &Engine<Cloud>) -> Result<()> {
    engine.detach(&"vm".into(), &"disk".into(), &DetachOptions::default()).await
}

fn put_on(engine: &Engine<Cloud>) {
    engine.driver().state().attached.insert(("vm".into(), "disk".into()));
}

fn is_on(engine: &Engine<Cloud>) -> bool {
    !engine.driver().state().attached.is_empty()
}

#[tokio::test(start_paused = true)]
async fn a_late_repeat_is_not_told_of_an_attach_that_was_undone_before_it_asked() {
    let engine = unpaced();
    let repeat = async {
        sleep(LATE).await;
        engine.driver().state().attached.clear();
        attach(&engine, "vm", "disk").await
    };
    let (first, repeat) = tokio::join!(attach(&engine, "vm", "disk"), repeat);
    assert!(first.is_ok() && repeat.is_ok() && is_on(&engine));
    assert_eq!(engine.driver().logged("write").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_late_repeat_is_not_told_of_a_detach_that_was_undone_before_it_asked() {
    for (was_on, late) in [(true, LATE), (false, Duration::from_millis(5))] {
        let engine = unpaced();
        if was_on {
            put_on(&engine);
        }
        let repeat = async {
            sleep(late).await;
            put_on(&engine);
            detach(&engine).await
        };
        let (first, repeat) = tokio::join!(detach(&engine), repeat);
        assert!(first.is_ok() && repeat.is_ok() && !is_on(&engine), "was on: {was_on}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_late_repeat_costs_a_read() {
    for (delay, reads) in [(Duration::from_millis(15), 2), (LATE, 3)] {
        let engine = unpaced();
        let repeat = async {
            sleep(delay).await;
            attach(&engine, "vm", "disk").await
        };
        let (first, repeat) = tokio::join!(attach(&engine, "vm", "disk"), repeat);
        assert!(first.is_ok() && repeat.is_ok());
        assert_eq!(engine.driver().logged("get").len(), reads);
        assert_eq!(engine.driver().logged("write").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_repeat_keeps_its_place_before_the_opposite_call() {
    for wait in [2, 7] {
        let engine = unpaced();
        let repeat = async {
            sleep(LATE).await;
            attach(&engine, "vm", "disk").await
        };
        let opposite = async {
            sleep(LATE + Duration::from_millis(wait)).await;
            detach(&engine).await
        };
        let results = tokio::join!(attach(&engine, "vm", "disk"), repeat, opposite);
        assert!(matches!(results, (Ok(_), Ok(_), Ok(()))), "{results:?}");
        assert!(!is_on(&engine));
    }
}
