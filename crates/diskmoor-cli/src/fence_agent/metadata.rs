//! The `resource-agent` document, made from the same definitions as the help.

use clap::{Arg, CommandFactory, ValueEnum, builder::StyledStr};

use super::{
    NAME,
    parameters::{Action, Parameters, name_of},
};

pub(super) fn document() -> String {
    let command = Parameters::command();
    let about = text(command.get_about());
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    let parameters: String = shown.map(parameter).collect();
    let names = Action::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    let actions: String =
        names.map(|action| format!("    <action name=\"{}\"/>\n", action.get_name())).collect();
    format!(
        r#"<?xml version="1.0"?>
<resource-agent name="{NAME}" shortdesc="Fence agent for five clouds">
  <longdesc>{about}</longdesc>
  <parameters>
{parameters}  </parameters>
  <actions>
{actions}  </actions>
</resource-agent>"#
    )
}

fn parameter(arg: &Arg) -> String {
    let (name, long) = (name_of(arg), arg.get_long().unwrap_or_default());
    let (kind, value) = match arg.get_action().takes_values() {
        true => ("string", "=[value]"),
        false => ("boolean", ""),
    };
    let (required, help) = (u8::from(arg.is_required_set()), text(arg.get_help()));
    format!(
        r#"    <parameter name="{name}" unique="0" required="{required}">
      <getopt mixed="--{long}{value}"/>
      <content type="{kind}"/>
      <shortdesc lang="en">{help}</shortdesc>
    </parameter>
"#
    )
}

fn text(help: Option<&StyledStr>) -> String {
    help.map(|help| format!("<![CDATA[{help}]]>")).unwrap_or_default()
}
