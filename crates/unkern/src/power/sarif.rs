//! The report as a SARIF 2.1.0 log.

use serde_json::{Value, json};

use super::{Access, Analysis, Finding, Kind, effect};

struct Context<'a> {
    file: &'a str,
    replay: &'a dyn Fn(&Finding) -> Option<String>,
}

/// A path as a URI reference.
fn uri(path: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'\\' => "/".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let reference: String = path.strip_prefix("./").unwrap_or(path).bytes().map(escaped).collect();
    if reference.starts_with('/') { format!("file://{reference}") } else { reference }
}

/// In a message, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

/// Without debug info, the place is the file of IR.
fn location(access: Option<&Access>, context: &Context) -> Value {
    let physical = match access.filter(|access| access.line > 0) {
        Some(access) => {
            json!({"artifactLocation": {"uri": uri(&access.file)}, "region": {"startLine": access.line}})
        }
        None => json!({"artifactLocation": {"uri": uri(context.file)}}),
    };
    let function = access.map_or("main", |access| &access.function);
    json!({"physicalLocation": physical, "logicalLocations": [{"name": function, "kind": "function"}]})
}

fn result(finding: &Finding, context: &Context) -> Value {
    let (kind, object) = (finding.kind, &finding.object);
    let related = finding.accesses.iter().enumerate().map(|(id, access)| {
        let mut place = location(Some(access), context);
        (place["id"], place["message"]) = (id.into(), message(access.op));
        place
    });
    // The later step of a pair is where the harm is done.
    let is_second = |access: &&Access| {
        matches!(access.op, "call" | "free" | "use")
            || matches!((access.op, kind), ("write", Kind::DataAccess | Kind::RepeatedInput))
    };
    let main = finding.accesses.iter().find(is_second).or(finding.accesses.first());
    json!({
        "ruleId": kind.name(),
        "ruleIndex": kind as usize,
        "level": if finding.changed == Some(true) { "error" } else { "warning" },
        "message": message(&format!("{object}: {} Effect: {}.", kind.hazard(), effect(finding))),
        "locations": [location(main, context)],
        "relatedLocations": related.collect::<Vec<_>>(),
        "partialFingerprints": {"kindAndObject/v1": format!("{}:{object}", kind.name())},
        "properties": {"changed": finding.changed, "failAt": finding.fail_at, "replay": (context.replay)(finding)},
    })
}

impl Analysis {
    /// The report as a SARIF 2.1.0 log, for code review tools. `file` names the IR, and `replay` gives a
    /// command that shows a finding.
    pub fn sarif(
        &self,
        file: &str,
        replay: &dyn Fn(&Finding) -> Option<String>,
    ) -> impl serde::Serialize + use<> {
        log(&self.report, &Context { file, replay })
    }
}

fn log(report: &super::Report, context: &Context) -> Value {
    let rule = |kind: Kind| json!({"id": kind.name(), "shortDescription": {"text": kind.hazard()}, "help": {"text": kind.remedy()}});
    let gaps: Vec<Value> = report
        .gaps
        .iter()
        .map(|gap| json!({"level": "warning", "message": message(gap)}))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "unkern", "version": env!("CARGO_PKG_VERSION"), "rules": Kind::ALL.map(rule)}},
            "results": report.findings.iter().map(|finding| result(finding, context)).collect::<Vec<_>>(),
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": gaps}],
            "properties": {"complete": report.complete, "steps": report.steps},
        }],
    })
}
