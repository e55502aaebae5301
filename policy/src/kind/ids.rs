//! Tells the ids in a path from its names. In doubt a segment is a name, which costs a card and widens nothing.

/// The path with `*` for each id. The agent's own stars are encoded, so that they stand only for themselves.
pub fn with_stars_for_ids(path: &str) -> String {
    let segments: Vec<String> =
        path.split('/').map(|segment| if is_id(segment) { "*".into() } else { segment.replace('*', "%2A") }).collect();
    segments.join("/")
}

pub(super) fn is_id(segment: &str) -> bool {
    is_number(segment)
        || is_uuid(segment)
        || is_hash(segment)
        || is_code(segment)
        || is_ticket(segment)
        || is_prefixed_token(segment)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

/// Such as a commit's id, which git shortens to seven digits.
fn is_hash(text: &str) -> bool {
    text.len() >= 7 && is_hex(text) && count_digits(text) > 0
}

/// Such as a ULID, or Slack's `C024BE91L`.
fn is_code(text: &str) -> bool {
    let is_code_byte = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    text.len() >= 9 && text.bytes().all(is_code_byte) && count_digits(text) >= 2
}

/// Such as `SHOP-123`.
fn is_ticket(text: &str) -> bool {
    let Some((project, number)) = text.split_once('-') else { return false };
    project.len() >= 2 && project.bytes().all(|byte| byte.is_ascii_uppercase()) && is_number(number)
}

/// Such as Stripe's `cus_NffrFeUfNV2Hib`.
fn is_prefixed_token(text: &str) -> bool {
    let Some((prefix, token)) = text.split_once('_') else { return false };
    let is_prefix = (1..=5).contains(&prefix.len()) && prefix.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_token = token.len() >= 12 && token.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // A name that has a digit usually has it last, as a version.
    is_prefix && is_token && count_digits(token.trim_end_matches(|last: char| last.is_ascii_digit())) > 0
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn count_digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_become_stars_and_names_stay() {
        let ids = "7 8f3c2a1 123e4567-e89b-12d3-a456-426614174000 01ARZ3NDEKTSV4RRFFQ69G5FAV C024BE91L SHOP-123 \
                   cus_NffrFeUfNV2Hib";
        for id in ids.split(' ') {
            assert_eq!(with_stars_for_ids(&format!("/v1/{id}/x")), "/v1/*/x", "{id}");
        }
        let names = "v2 v1beta1 oauth2 ec2 sha256 defaced prod-db-1 deleteAllRecordsV2 do_DeleteEverythingV2 \
                     1.2.3 17:cancel 17;x 17%2Fpurge .. PRODUCTION1";
        for name in names.split(' ') {
            assert_eq!(with_stars_for_ids(name), name);
        }
        assert_eq!(with_stars_for_ids("/a/**/"), "/a/%2A%2A/");
    }
}
