//! Outcomes as JUnit XML, which CI services display.

use super::{Outcome, Verdict};
use crate::demangle;

/// A JUnit XML document with a suite for each named outcome, such as one for each file, and a case for each verdict.
pub fn junit(outcomes: &[(&str, &Outcome)]) -> String {
    let counts = |outcomes: &[(&str, &Outcome)]| {
        let tests: usize = outcomes.iter().map(|(_, outcome)| outcome.verdicts.len()).sum();
        let failures: usize = outcomes.iter().map(|(_, outcome)| outcome.failures().count()).sum();
        format!(r#"tests="{tests}" failures="{failures}""#)
    };
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites name=\"offload check\" {}>\n", counts(outcomes));
    for &(name, outcome) in outcomes {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escape(name), counts(&[(name, outcome)]));
        xml.extend(outcome.verdicts.iter().map(|verdict| test_case(name, verdict)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn test_case(suite: &str, verdict: &Verdict) -> String {
    let class = escape(&format!("{suite}: {}", verdict.image_name()));
    let name = if verdict.format.is_some() { demangle(&verdict.kernel) } else { format!("require {}", verdict.kernel) };
    let start = format!("    <testcase classname=\"{class}\" name=\"{}\"", escape(&name));
    if verdict.violations.is_empty() {
        return start + "/>\n";
    }
    let messages: Vec<_> = verdict.violations.iter().map(|violation| escape(&violation.to_string())).collect();
    format!(
        "{start}>\n      <failure message=\"{}\">{}</failure>\n    </testcase>\n",
        messages.join("; "),
        messages.join("\n")
    )
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\t' | '\n' | '\r' => escaped += &format!("&#{};", u32::from(character)),
            // XML 1.0 has no way to write these.
            ..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
