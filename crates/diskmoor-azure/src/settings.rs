//! The attach settings: host caching, and LUNs to keep from reuse.

use azure_mgmt_compute::package_2024_07_01::models::Caching;
use diskmoor_core::{AttachOptions, Error, ErrorKind, Result};

pub(crate) const CACHING_MODE: &str = "cachingMode";
pub(crate) const EXCLUDE_LUNS: &str = "excludeLuns";

const CACHING_MODES: [Caching; 3] = [Caching::None, Caching::ReadOnly, Caching::ReadWrite];

/// A set of the 64 LUNs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Luns(u64);

impl Luns {
    const LAST: u32 = 63;

    pub(crate) fn with(self, lun: u32) -> Self {
        Self(self.0 | 1_u64.checked_shl(lun).unwrap_or(0))
    }

    /// The lowest LUN that is in neither set.
    pub(crate) fn lowest_free(self, excluded: Self) -> Option<u32> {
        Some((self.0 | excluded.0).trailing_ones()).filter(|lun| *lun <= Self::LAST)
    }

    /// Reads a list such as `0, 4-7`.
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.trim().parse().ok().filter(|lun| *lun <= Self::LAST);
        let mut items = text.split(',').filter(|item| !item.trim().is_empty());
        items.try_fold(Self::default(), |luns, item| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = number(first)?..=number(last)?;
            (!range.is_empty()).then(|| range.fold(luns, Self::with))
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) caching: Option<Caching>,
    pub(crate) excluded: Luns,
}

impl Settings {
    pub(crate) fn of(options: &AttachOptions) -> Result<Self> {
        let refuse = |name: &str, value: &str, expected: &str| {
            Error::new(ErrorKind::InvalidInput, format!("{name} is {value:?}: expected {expected}"))
        };
        let mut settings = Self::default();
        if let Some(value) = options.settings.get(CACHING_MODE) {
            let is_meant = |mode: &Caching| caching_name(mode).eq_ignore_ascii_case(value.trim());
            let mode = CACHING_MODES.into_iter().find(is_meant);
            let expected = "None, ReadOnly or ReadWrite";
            settings.caching = Some(mode.ok_or_else(|| refuse(CACHING_MODE, value, expected))?);
        }
        if let Some(value) = options.settings.get(EXCLUDE_LUNS) {
            let expected = "numbers or ranges from 0 to 63, such as 0,4-7";
            settings.excluded =
                Luns::parse(value).ok_or_else(|| refuse(EXCLUDE_LUNS, value, expected))?;
        }
        Ok(settings)
    }
}

pub(crate) fn caching_name(mode: &Caching) -> &'static str {
    match mode {
        Caching::None => "None",
        Caching::ReadOnly => "ReadOnly",
        Caching::ReadWrite => "ReadWrite",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_lun_skips_those_in_use_and_those_excluded() {
        let used = Luns::default().with(0).with(3).with(200);
        let lowest = |excluded| used.lowest_free(Luns::parse(excluded).unwrap());
        assert_eq!(["", "1", " 1 - 2, 4,", "0-62"].map(lowest), [1, 2, 5, 63].map(Some));
        assert_eq!(lowest("1-63"), None);
    }

    #[test]
    fn a_bad_list_of_luns_is_refused() {
        for text in ["64", "-1", "3-1", "a", "1 2", "0-99999999999"] {
            assert_eq!(Luns::parse(text), None, "{text}");
        }
    }
}
