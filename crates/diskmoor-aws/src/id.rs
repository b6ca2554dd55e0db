//! The spellings of instance and volume IDs, and which region a zone lies in.

use diskmoor_core::{Error, ErrorKind, Result};

/// Far above the longest real spelling, which has about 70 bytes.
const LONGEST_ID: usize = 256;

/// A well-formed ID. `bare` holds no wildcard, so it is safe in a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parsed<'a> {
    pub(crate) bare: &'a str,
    zone: Option<&'a str>,
}

impl Parsed<'_> {
    /// Refuses an ID whose zone lies in another region, where EC2 would only say "not found".
    pub(crate) fn check_region(&self, region: &str) -> Result<()> {
        match self.zone {
            Some(zone) if !is_in_region(zone, region) => Err(invalid(format!(
                "{} is in zone {zone}, but this provider sees region {region}",
                self.bare
            ))
            .outside_scope()),
            _ => Ok(()),
        }
    }
}

pub(crate) fn instance(text: &str) -> Result<Parsed<'_>> {
    check_length(text)?;
    let last = text.rsplit('/').next().unwrap_or(text);
    for (prefix, what) in [("fargate-", "a Fargate"), ("hyperpod-", "a SageMaker HyperPod")] {
        if last.starts_with(prefix) {
            let message = format!("{text:?} is {what} node, which EC2 does not manage");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    parse(text, "i-").ok_or_else(|| {
        invalid(format!(
            "{text:?} is not an EC2 instance ID: expected i- and 8 or 17 lower-case hex digits, \
             or aws:///ZONE/i-..."
        ))
    })
}

pub(crate) fn volume(text: &str) -> Result<Parsed<'_>> {
    check_length(text)?;
    parse(text, "vol-").ok_or_else(|| {
        invalid(format!(
            "{text:?} is not an EBS volume ID: expected vol- and 8 or 17 lower-case hex digits, \
             or aws://ZONE/vol-..."
        ))
    })
}

/// Whether `text` can only be meant for AWS. A mistyped ID counts, so that its error is ours.
pub(crate) fn is_aws(text: &str) -> bool {
    let has_hex = |prefix| {
        text.strip_prefix(prefix).is_some_and(|rest: &str| {
            rest.len() >= 8 && rest.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    without_scheme(text).is_some() || has_hex("i-") || has_hex("vol-")
}

/// Whether `message` names instances or volumes, and `id` is not among them.
pub(crate) fn names_only_others(message: &str, id: &str) -> bool {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let named: Vec<_> = words.filter(|word| is_aws(word)).collect();
    !named.is_empty() && !named.contains(&id)
}

/// Whether `text` has the shape of a region's or a zone's name.
pub(crate) fn is_place(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn parse<'a>(text: &'a str, prefix: &str) -> Option<Parsed<'a>> {
    let (zone, bare) = match without_scheme(text).map(|rest| rest.trim_start_matches('/')) {
        Some(path) => path.split_once('/').map_or((None, path), |(zone, id)| (Some(zone), id)),
        None => (None, text),
    };
    let digits = bare.strip_prefix(prefix)?;
    let is_hex = digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && matches!(digits.len(), 8 | 17) && zone.is_none_or(is_place))
        .then_some(Parsed { bare, zone })
}

fn without_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    scheme.eq_ignore_ascii_case("aws").then_some(rest)
}

/// The region of the zone in an instance's or a volume's ID. A region's name ends with its number.
pub(crate) fn region_of(text: &str) -> Option<&str> {
    let zone = instance(text).or_else(|_| volume(text)).ok()?.zone?;
    let number = zone.find(|c: char| c.is_ascii_digit())?;
    zone.get(..number + zone.bytes().skip(number).take_while(u8::is_ascii_digit).count())
}

/// Local and Wavelength zones add more than a letter, as in `us-west-2-lax-1a`.
fn is_in_region(zone: &str, region: &str) -> bool {
    zone.strip_prefix(region).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn check_length(text: &str) -> Result<()> {
    if text.len() > LONGEST_ID {
        let length = text.len();
        return Err(invalid(format!("an ID of {length} bytes is over the limit of {LONGEST_ID}")));
    }
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_gives_the_bare_id() {
        for id in ["i-6058a509", "i-0aaaaec4b77188b69"] {
            for prefix in ["", "aws:///us-east-1a/", "aws:////", "aws:///", "AWS://us-east-1a/"] {
                assert_eq!(instance(&format!("{prefix}{id}")).unwrap().bare, id);
            }
        }
        for prefix in ["", "aws://us-east-1a/", "aws:///", "aws:///us-east-1a/"] {
            assert_eq!(volume(&format!("{prefix}vol-4d826724")).unwrap().bare, "vol-4d826724");
        }
    }

    #[test]
    fn malformed_ids_are_invalid_input() {
        let long = format!("aws://{}i-6058a509", "/".repeat(LONGEST_ID));
        for text in [
            "",
            "i-",
            "i-*",
            "i-6058a50?",
            "i-6058a5090",
            "i-6058A509",
            "vol-4d826724",
            "ip-172-31-50-19.ec2.internal",
            "aws:///a/b/i-6058a509",
            "aws:///us-east-1a/i-6058a509/",
            "gce://p/z/i-6058a509",
            &long,
        ] {
            assert_eq!(instance(text).unwrap_err().kind(), ErrorKind::InvalidInput, "{text}");
        }
    }

    #[test]
    fn a_zone_belongs_to_the_region_that_it_extends() {
        for (zone, region, inside) in [
            ("us-west-2a", "us-west-2", true),
            // Gardener writes the region where others write the zone.
            ("us-west-2", "us-west-2", true),
            ("us-west-1", "us-west-2", false),
            ("us-west-2-lax-1a", "us-west-2", true),
            ("us-east-1-wl1-bos-wlz-1", "us-east-1", true),
            ("us-gov-east-1a", "us-gov-east-1", true),
            ("us-gov-east-1a", "us-east-1", false),
            ("ap-southeast-10a", "ap-southeast-1", false),
        ] {
            assert_eq!(is_in_region(zone, region), inside, "{zone} in {region}");
            assert_eq!(region_of(&format!("aws:///{zone}/i-6058a509")) == Some(region), inside);
        }
    }

    #[test]
    fn only_aws_shapes_are_recognized() {
        assert!(["i-6058a509", "vol-4d826724", "aws:///x/fargate-ip-1"].into_iter().all(is_aws));
        assert!(!["i-web", "vol-data", "gce://p/z/i-6058a509", "vm-12"].into_iter().any(is_aws));
    }

    #[test]
    fn a_message_about_another_volume_is_told_from_one_about_ours() {
        for (message, is_about_others) in [
            ("The volume 'vol-4d826725' does not exist.", true),
            ("The volume '{'vol-4d826725', 'vol-4d826724'}' does not exist.", false),
            ("The volume does not exist.", false),
        ] {
            assert_eq!(names_only_others(message, "vol-4d826724"), is_about_others, "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn an_accepted_id_holds_nothing_but_its_prefix_and_hex(
            text in "(aws:/{0,4})?([a-z0-9*-]{0,12}/)?(i|vol)-[0-9a-f]{7,16}.?"
        ) {
            for parsed in [instance(&text), volume(&text)].into_iter().flatten() {
                let (_, digits) = parsed.bare.split_once('-').unwrap();
                prop_assert!(u128::from_str_radix(digits, 16).is_ok());
                prop_assert!(text.ends_with(parsed.bare));
            }
        }
    }
}
