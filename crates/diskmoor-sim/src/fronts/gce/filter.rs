//! A list's `filter`, in either dialect: comparisons, or whole-field regular expressions.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::mask::Schema;
use super::{Outcome, refuse};

/// One term, with or without parentheses, and the word that joins it to the next.
static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let term = r#"([A-Za-z][A-Za-z0-9._]*)(?: *(!=|=) *| +(eq|ne) +)("[^"]*"|'[^']*'|[^ ()"']+)"#;
    Regex::new(&format!(r"^ *(\(?) *{term} *(\)?) *(AND |OR )?")).ok()
});

/// Every group must have a term that holds: `OR` binds more tightly than `AND`.
#[derive(Debug, Default)]
pub(super) struct Filter(Vec<Vec<Term>>);

#[derive(Debug)]
struct Term {
    field: String,
    negated: bool,
    test: Test,
}

#[derive(Debug)]
enum Test {
    OneOf(BTreeSet<String>),
    Matches(Regex),
}

impl Filter {
    pub(super) fn parse(text: &str, schema: &Schema) -> Outcome<Self> {
        Self::read(text, schema)
            .ok_or_else(|| refuse::invalid("filter", text, "Invalid list filter expression."))
    }

    fn read(mut text: &str, schema: &Schema) -> Option<Self> {
        let mut groups = Vec::<Vec<Term>>::new();
        let (mut dialect, mut joint) = (None, None);
        while !text.trim().is_empty() {
            let parts = TERM.as_ref()?.captures(text)?;
            let (field, is_regex) = (&parts[2], parts.get(4).is_some());
            let mixes_dialects = *dialect.get_or_insert(is_regex) != is_regex;
            if mixes_dialects
                || parts[1].len() != parts[6].len()
                || (is_regex && joint.is_some())
                || !schema.has(field.split('.').next()?)
            {
                return None;
            }
            let term = Term {
                field: field.to_owned(),
                negated: matches!(parts.get(3).or(parts.get(4))?.as_str(), "!=" | "ne"),
                test: Test::new(parts[5].trim_matches(['"', '\'']), is_regex)?,
            };
            match groups.last_mut() {
                Some(group) if joint == Some("OR ") => group.push(term),
                _ => groups.push(vec![term]),
            }
            joint = parts.get(7).map(|word| word.as_str());
            text = &text[parts[0].len()..];
        }
        joint.is_none().then_some(Self(groups))
    }

    /// `render` is called only if a term is about something other than the name.
    pub(super) fn accepts(&self, name: &str, render: impl Fn() -> Value) -> bool {
        let mut resource = None;
        let mut holds = |term: &Term| {
            if term.field == "name" {
                return term.accepts(name);
            }
            let resource: &Value = resource.get_or_insert_with(&render);
            match term.field.split('.').fold(resource, |value, key| &value[key]) {
                Value::String(text) => term.accepts(text),
                Value::Null => term.accepts(""),
                other => term.accepts(&other.to_string()),
            }
        };
        self.0.iter().all(|group| group.iter().any(&mut holds))
    }

    /// Whether no resource whose `field` is `value` can pass.
    pub(super) fn rules_out(&self, field: &str, value: &str) -> bool {
        let refuses = |term: &Term| term.field == field && !term.accepts(value);
        self.0.iter().any(|group| group.iter().all(refuses))
    }
}

impl Term {
    fn accepts(&self, value: &str) -> bool {
        self.negated
            != match &self.test {
                Test::OneOf(values) => values.contains(value),
                Test::Matches(pattern) => pattern.is_match(value),
            }
    }
}

impl Test {
    fn new(value: &str, is_regex: bool) -> Option<Self> {
        if !is_regex {
            Some(Self::OneOf([value.to_owned()].into()))
        } else if value.chars().all(|c| c.is_ascii_alphanumeric() || "-|".contains(c)) {
            // Compiling a long list of names would take longer than the rest of the request.
            Some(Self::OneOf(value.split('|').map(str::to_owned).collect()))
        } else {
            Regex::new(&format!("^(?:{value})$")).ok().map(Self::Matches)
        }
    }
}
