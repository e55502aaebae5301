//! The difference of two texts, in the unified form. imara-diff's own printer misnumbers the first hunk.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

/// The lines that differ, each marked `+` or `-`, with `context` lines around them.
pub fn unified(before: &str, after: &str, context: u32) -> Vec<String> {
    let input = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    let changes: Vec<Hunk> = diff.hunks().collect();
    // Where the endings are mixed, they may be all that tells two lines apart.
    let is_all_crlf = [before, after].iter().all(|text| text.matches('\n').count() == text.matches("\r\n").count());
    let ending = if is_all_crlf { "\r\n" } else { "\n" };

    let mut lines = Vec::new();
    let show = |lines: &mut Vec<String>, mark: char, range: Range<u32>| {
        let side = if mark == '+' { &input.after } else { &input.before };
        for token in &side[range.start as usize..range.end as usize] {
            let line = input.interner[*token];
            let ended = line.strip_suffix(ending);
            lines.push(format!("{mark}{}", ended.unwrap_or(line)));
            if ended.is_none() {
                lines.push("\\ No newline at end of file".into());
            }
        }
    };
    for near in changes.chunk_by(|one, next| next.before.start - one.before.end <= 2 * context) {
        let first = &near[0];
        let last = &near[near.len() - 1];
        let above = context.min(first.before.start);
        let below = context.min(input.before.len() as u32 - last.before.end);
        let old = first.before.start - above..last.before.end + below;
        let new = first.after.start - above..last.after.end + below;
        lines.push(format!("@@ -{} +{} @@", numbered(&old), numbered(&new)));
        let mut next = old.start;
        for change in near {
            show(&mut lines, ' ', next..change.before.start);
            show(&mut lines, '-', change.before.clone());
            show(&mut lines, '+', change.after.clone());
            next = change.before.end;
        }
        show(&mut lines, ' ', next..old.end);
    }
    lines
}

/// An empty range has the number of the line before it.
fn numbered(range: &Range<u32>) -> String {
    format!("{},{}", range.start + u32::from(!range.is_empty()), range.len())
}
