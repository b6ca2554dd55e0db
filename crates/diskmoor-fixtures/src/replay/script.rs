//! Which recorded answer a request gets.
//!
//! Within a turn, writes must come in their recorded order. Between two writes each read gets its
//! recorded answers in order, and then the last one again, so the number of polls may vary.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::fixture::{Answer, Asked, Exchange, SERVER, Turn};
use crate::pattern;

/// Whatever could be a drawn value: a UUID or a device name.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9a-f]{8}-[0-9a-f-]{27}|[a-z]+[0-9]?"));

#[derive(Debug)]
pub(super) struct Script {
    server: String,
    /// What is left of this turn.
    ahead: Vec<Exchange>,
    /// The last answer to each read that lies behind, recorded in this turn or an earlier one.
    behind: BTreeMap<Asked, Answer>,
    /// The values that the provider drew by chance, by the ones that it drew when recorded.
    drawn: BTreeMap<String, String>,
    pub(super) unrecorded: Vec<Asked>,
}

impl Script {
    pub(super) fn new(server: String, turns: &[Turn]) -> Self {
        // A long poll can outlast its call, and is then recorded in a later turn.
        let exchanges = turns.iter().rev().flat_map(|turn| turn.exchanges.iter().rev());
        let long_polls = exchanges.filter(|exchange| exchange.request.is_long_poll()).cloned();
        let behind = long_polls.map(|exchange| (exchange.request, exchange.response)).collect();
        let (ahead, drawn, unrecorded) = Default::default();
        Self { server, ahead, behind, drawn, unrecorded }
    }

    pub(super) fn begin_turn(&mut self, exchanges: &[Exchange]) {
        self.pass(self.ahead.len());
        self.ahead = exchanges.to_vec();
    }

    /// The first write of this turn that has not been sent.
    pub(super) fn unsent_write(&self) -> Option<&Asked> {
        self.next_write().map(|index| &self.ahead[index].request)
    }

    fn next_write(&self) -> Option<usize> {
        self.ahead.iter().position(|exchange| exchange.request.is_write())
    }

    /// Leaves the first `count` exchanges behind.
    fn pass(&mut self, count: usize) {
        let passed = self.ahead.drain(..count).filter(|exchange| !exchange.request.is_write());
        self.behind.extend(passed.map(|exchange| (exchange.request, exchange.response)));
    }

    /// Whether it is a long poll that had no answer yet when the recording ended.
    pub(super) fn leaves_open(&self, request: &Asked) -> bool {
        request.is_long_poll() && !self.behind.keys().any(|poll| self.is_same(poll, request))
    }

    pub(super) fn answer(&mut self, request: Asked) -> Option<Answer> {
        let found = if request.is_write() { self.write(&request) } else { self.read(&request) };
        let Some(mut answer) = found else {
            self.unrecorded.push(request);
            return None;
        };
        answer.texts().for_each(|text| *text = self.as_now(text));
        Some(answer)
    }

    fn write(&mut self, request: &Asked) -> Option<Answer> {
        let index = self.next_write()?;
        let Exchange { request: recorded, response } = self.ahead[index].clone();
        if let (false, Some(then), Some(now)) =
            (self.is_same(&recorded, request), recorded.drawn(), request.drawn())
        {
            self.drawn.insert(then.to_owned(), now.to_owned());
        }
        self.is_same(&recorded, request).then(|| {
            self.pass(index + 1);
            response
        })
    }

    fn read(&mut self, request: &Asked) -> Option<Answer> {
        let before_write = &self.ahead[..self.next_write().unwrap_or(self.ahead.len())];
        if let Some(index) = before_write.iter().position(|e| self.is_same(&e.request, request)) {
            let Exchange { request, response } = self.ahead.remove(index);
            self.behind.insert(request, response.clone());
            return Some(response);
        }
        let repeated = self.behind.iter().find(|(recorded, _)| self.is_same(recorded, request));
        repeated.map(|(_, answer)| answer.clone())
    }

    fn is_same(&self, recorded: &Asked, request: &Asked) -> bool {
        let mut recorded = recorded.clone();
        recorded.texts().for_each(|text| *text = self.as_now(text));
        recorded == *request
    }

    /// A recorded text with this run's server and drawn values in it.
    pub(super) fn as_now(&self, text: &str) -> String {
        let text = text.replace(SERVER, &self.server);
        if self.drawn.is_empty() {
            return text;
        }
        let now = |word: &Captures| self.drawn.get(&word[0]).map_or(&word[0], |now| now).to_owned();
        WORD.replace_all(&text, now).into_owned()
    }
}
