//! Tells each step as it happens.

use diskmoor::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::{colour::Colour, context::Context, failure::Failure, output, progress::Spinner};

pub(super) struct Narrator<'a> {
    context: &'a Context,
    steps: Vec<Value>,
}

impl<'a> Narrator<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, steps: Vec::new() }
    }

    pub(super) fn into_steps(self) -> Value {
        self.steps.into()
    }

    /// The cloud, and the ID behind each name in the story.
    pub(super) fn introduce(&self, title: &str, cast: [(&str, &str); 3]) -> Result<(), Failure> {
        self.print("\n".to_owned() + &Colour::Bold.paint(title))?;
        cast.iter()
            .try_for_each(|(name, id)| self.print(Colour::Dim.paint(&format!("  {name}  {id}"))))
    }

    /// A call that must succeed, and gives the words for its result.
    pub(super) async fn succeeds(
        &mut self,
        step: &str,
        call: impl Future<Output = Result<String>>,
    ) -> Result<(), Failure> {
        let spinner = Spinner::start(step);
        let result = call.await.map_err(|error| error.with_context(step))?;
        let took = spinner.finish();
        self.line(Colour::Green.paint("✓"), step, &result, &took)
    }

    /// A call that must be refused with `kind`.
    pub(super) async fn is_refused<T>(
        &mut self,
        step: &str,
        kind: ErrorKind,
        why: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<(), Failure> {
        match call.await {
            Err(error) if error.kind() == kind => {
                self.line(Colour::Yellow.paint("✗"), step, &format!("refused, {kind}: {why}"), "")
            }
            Err(error) => Err(error.with_context(step).into()),
            Ok(_) => Err(Error::new(ErrorKind::Other, format!("{step} was not refused")).into()),
        }
    }

    /// Something that happened to the cloud, and what the provider makes of it.
    pub(super) fn happens(&mut self, step: &str, result: &str) -> Result<(), Failure> {
        self.line(Colour::Red.paint("!"), step, result, "")
    }

    fn line(&mut self, mark: String, step: &str, result: &str, took: &str) -> Result<(), Failure> {
        self.steps.push(json!({ "step": step, "result": result }));
        self.print(format!(
            "  {mark} {step:28} {} {result}",
            Colour::Dim.paint(&format!("{took:>4}"))
        ))
    }

    fn print(&self, line: String) -> Result<(), Failure> {
        if self.context.flags.json { Ok(()) } else { output::bytes((line + "\n").as_bytes()) }
    }
}
