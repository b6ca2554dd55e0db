//! INI in the syntax of Go's gcfg, in which Kubernetes' `cloud.conf` and `vsphere.conf` are written.

use std::{collections::BTreeMap, fmt, iter::Peekable, str::Chars};

use diskmoor_core::{Error, Result};

use super::{ConfigFile, parse_bool};

/// A parsed file. Section and key names match in any letter case; subsection names do not.
#[derive(Clone, Debug)]
pub struct Ini(Vec<Section>);

/// `[name]` or `[name "subsection"]`, merged with its repeats. `Debug` shows no values.
#[derive(Clone)]
pub struct Section {
    file: ConfigFile,
    name: String,
    subsection: Option<String>,
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    key: String,
    /// `None` for a bare key, which means true.
    value: Option<String>,
    /// Whether a comment mark touches the value, and so may have been meant as part of it.
    may_be_cut: bool,
    line: usize,
}

impl ConfigFile {
    /// Whether the first line that says anything is a section header.
    pub fn looks_like_ini(&self) -> bool {
        let mut lines = self.text().lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
        first.is_some_and(|line| line.starts_with('['))
    }

    /// Parses gcfg's INI. An error gives a line's number, never its text.
    pub fn ini(&self) -> Result<Ini> {
        let mut parser = Parser { chars: self.text().chars().peekable(), line: 1 };
        parser.sections(self).map(Ini).map_err(|cause| self.error_at(parser.line, cause))
    }
}

impl Ini {
    /// `[name]`, with no subsection.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections(name).find(|section| section.subsection.is_none())
    }

    /// Every section called `name`, with or without a subsection, in the file's order.
    pub fn sections<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Section> + use<'a> {
        let name = name.to_lowercase();
        self.0.iter().filter(move |section| section.name == name)
    }
}

impl Section {
    /// The quoted part of the header.
    pub fn subsection(&self) -> Option<&str> {
        self.subsection.as_deref()
    }

    /// The last value of `key`, unless that is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entry(key)?.value.as_deref().filter(|value| !value.is_empty())
    }

    /// [`get`](Self::get) for a password. gcfg would cut `pa#ss` short, and logging in with the
    /// stump can lock the account, so that is refused.
    pub fn secret(&self, key: &str) -> Result<Option<&str>> {
        if self.entry(key).is_some_and(|entry| entry.may_be_cut) {
            let complaint = "has a # or ; which starts a comment: put the value in double quotes";
            return Err(self.error(key, complaint));
        }
        Ok(self.get(key))
    }

    /// Every value of a key that may be repeated.
    pub fn all(&self, key: &str) -> Vec<&str> {
        let entries = self.entries.iter().filter(|entry| entry.key.eq_ignore_ascii_case(key));
        entries.filter_map(|entry| entry.value.as_deref()).collect()
    }

    /// The last value of `key` as [`parse_bool`] reads it. A bare key is true.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match self.entry(key).map(|entry| entry.value.as_deref()) {
            None | Some(Some("")) => Ok(None),
            Some(None) => Ok(Some(true)),
            Some(Some(text)) => {
                parse_bool(text).map(Some).ok_or_else(|| self.error(key, "must be true or false"))
            }
        }
    }

    /// An error that reads `<file>: line <n>: <key> <complaint>`.
    pub fn error(&self, key: &str, complaint: impl fmt::Display) -> Error {
        match self.entry(key) {
            Some(entry) => self.file.error_at(entry.line, format_args!("{key} {complaint}")),
            None => self.file.error(format_args!("{self:?}: {key} {complaint}")),
        }
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.key.eq_ignore_ascii_case(key))
    }
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(f, "[{} {subsection:?}]", self.name),
            None => write!(f, "[{}]", self.name),
        }
    }
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl Parser<'_> {
    fn sections(&mut self, file: &ConfigFile) -> Parsed<Vec<Section>> {
        let mut sections: Vec<Section> = Vec::new();
        let mut positions = BTreeMap::new();
        let mut current = None;
        while self.chars.peek().is_some() {
            if self.eat('[') {
                let header = self.header()?;
                current = Some(*positions.entry(header.clone()).or_insert_with(|| {
                    let (name, subsection) = header;
                    sections.push(Section {
                        file: file.clone(),
                        name,
                        subsection,
                        entries: vec![],
                    });
                    sections.len() - 1
                }));
            } else if !self.at_line_end() {
                let entry = self.entry()?;
                let position = current.ok_or("expected a section header such as [Global] first")?;
                sections[position].entries.push(entry);
            }
            while self.chars.next().is_some_and(|c| c != '\n') {}
            self.line += 1;
        }
        Ok(sections)
    }

    fn header(&mut self) -> Parsed<(String, Option<String>)> {
        let name = self.name().ok_or("expected a section name after [")?;
        let subsection = if self.eat('"') { Some(self.quoted()?) } else { None };
        if !self.eat(']') || !self.at_line_end() {
            return Err("a section header is [Name] or [Name \"subsection\"], alone on its line");
        }
        Ok((name, subsection.filter(|text| !text.is_empty())))
    }

    fn entry(&mut self) -> Parsed<Entry> {
        const SHAPE: &str = "expected `key = value`, a section header or a comment";
        let line = self.line;
        let key = self.name().ok_or(SHAPE)?;
        let (value, may_be_cut) = match self.eat('=') {
            true => self.value().map(|(value, may_be_cut)| (Some(value), may_be_cut))?,
            false if self.at_line_end() => (None, false),
            false => return Err(SHAPE),
        };
        Ok(Entry { key, value, may_be_cut, line })
    }

    /// The value, and whether a comment mark touches it.
    fn value(&mut self) -> Parsed<(String, bool)> {
        self.skip_spaces();
        let mut last = None;
        let mut value = String::new();
        let mut without_trailing_spaces = 0;
        while let Some(c) = self.chars.next_if(|c| !matches!(c, '\n' | '#' | ';')) {
            match c {
                '"' => value.push_str(&self.quoted()?),
                '\\' => match self.chars.next() {
                    Some('\n') => self.line += 1,
                    Some('"') => value.push('"'),
                    _ => return Err("a backslash must be doubled, and its value put in quotes"),
                },
                c => value.push(c),
            }
            if !c.is_whitespace() {
                without_trailing_spaces = value.len();
            }
            last = Some(c);
        }
        value.truncate(without_trailing_spaces);
        let mut rest = self.chars.clone();
        let is_at_mark = matches!(rest.next(), Some('#' | ';'));
        let touching = last.or(rest.next()).is_some_and(|c| !c.is_whitespace() && c != '"');
        Ok((value, is_at_mark && touching))
    }

    /// The text up to the closing quote.
    fn quoted(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            text.push(match self.chars.next() {
                Some('"') => return Ok(text),
                Some('\n') | None => return Err("a quote is not closed"),
                Some('\\') => match self.chars.next() {
                    Some(c @ ('\\' | '"')) => c,
                    Some('n') => '\n',
                    Some('t') => '\t',
                    _ => return Err("unknown escape: write a backslash as \\\\"),
                },
                Some(c) => c,
            });
        }
    }

    fn name(&mut self) -> Option<String> {
        self.skip_spaces();
        let in_name = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        let name: String = std::iter::from_fn(|| self.chars.next_if(in_name)).collect();
        (!name.is_empty()).then(|| name.to_lowercase())
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.skip_spaces();
        self.chars.next_if_eq(&wanted).is_some()
    }

    fn at_line_end(&mut self) -> bool {
        self.skip_spaces();
        matches!(self.chars.peek(), None | Some('\n' | '#' | ';'))
    }

    fn skip_spaces(&mut self) {
        while self.chars.next_if(|c| c.is_whitespace() && *c != '\n').is_some() {}
    }
}
