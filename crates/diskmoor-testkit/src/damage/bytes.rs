//! Damage that knows no format.

use fastrand::Rng;

/// What means something to at least one of our parsers, between spaces.
const JUNK: &str = "\" ' \\ # ; & * ! < > </ /> [ ] { } , : = / .. ? % - \n \r \t \0 é İ \u{feff}";

pub(super) fn damage(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut cuts = [(); 3].map(|()| rng.usize(..=text.len()));
    cuts.sort_unstable();
    let [start, middle, end] = cuts;
    let at = cuts[rng.usize(..cuts.len())];
    let (head, tail) = text.split_at(at);
    let junk: Vec<_> = JUNK.split(' ').chain([" "]).collect();
    match rng.u8(..8) {
        0 | 1 => head.into(),
        2 => [&text[..start], &text[middle..]].concat(),
        3 => [&text[..middle], &text[start..]].concat(),
        4 => [&text[..start], &text[middle..end], &text[start..middle], &text[end..]].concat(),
        5 => [head, junk[rng.usize(..junk.len())].as_bytes(), tail].concat(),
        6 => [head, &[rng.u8(..)], tail.get(1..).unwrap_or_default()].concat(),
        _ => {
            let mut parts: Vec<_> = text.split_inclusive(|byte| b"\n/,>".contains(byte)).collect();
            let count = parts.len();
            if count > 0 {
                parts.swap(rng.usize(..count), rng.usize(..count));
            }
            parts.concat()
        }
    }
}
