//! The comment `consign: allow CODE`, which allows one code on the line below it.

use crate::finding::{Finding, Lines};

/// Several such comments may stand above one line.
pub(super) fn by_comment(finding: &Finding, lines: &Lines) -> bool {
    let mut comments = lines.above(lines.number(finding.span.start)).map_while(comment_on);
    comments.any(|comment| allowed_code(comment) == Some(finding.rule.code))
}

fn comment_on(line: &str) -> Option<&str> {
    ["//", "#", "/*"].iter().find_map(|opener| line.trim_start().strip_prefix(opener))
}

fn allowed_code(comment: &str) -> Option<&str> {
    const FILLERS: [char; 6] = [' ', '\t', ':', '-', '=', '('];
    let directive = comment.trim_start().strip_prefix("consign")?.trim_start_matches(FILLERS).strip_prefix("allow")?;
    directive.trim_start_matches(FILLERS).split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()
}
