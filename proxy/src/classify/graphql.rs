//! Reads GraphQL requests, to find every mutation in them.

use std::collections::HashMap;

use garita_policy::{Effect, Refusal};
use graphql_parser::query::{Definition, Document, OperationDefinition, Selection, SelectionSet, parse_query};
use http::Method;
use http::request::Parts;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::body::IncomingBody;
use crate::context::ClientConnection;
use crate::message::headers::media_type;

/// The parser's tree is many times the size of its text.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// The requests in one body, which is usually one.
pub(crate) struct Batch {
    pub requests: Vec<Request>,
    pub calls: Calls,
}

/// Repeated and unknown keys are errors, so no server can find another document here than we do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Request {
    pub query: String,
    pub operation_name: Option<String>,
    pub variables: Option<Box<RawValue>>,
    pub extensions: Option<Box<RawValue>>,
}

/// What some documents call.
#[derive(Default)]
pub(crate) struct Calls {
    /// Whether there is a mutation or a subscription.
    pub has_write: bool,
    /// The top fields of each mutation and subscription.
    pub mutations: Vec<String>,
    /// The fields, at any depth, that a preset wants to ask about even in a query.
    sensitive: Vec<String>,
}

pub(super) struct Classification {
    /// `None` where the request holds no document at all.
    pub effect: Option<Effect>,
    pub batch: Option<Box<Batch>>,
}

pub(super) async fn classify(
    connection: &ClientConnection,
    head: &Parts,
    body: &mut IncomingBody,
    sensitive_fields: Vec<&'static str>,
) -> Result<Classification, Refusal> {
    if body.is_empty() {
        return Ok(Classification { effect: effect_of_url(head, &sensitive_fields), batch: None });
    }
    let unreadable = Classification { effect: Some(Effect::Unreadable), batch: None };
    // Servers differ on whether the URL or the body wins.
    let has_document_in_url = parameters(head).any(|(name, _value)| name.eq_ignore_ascii_case("query"));
    if has_document_in_url || media_type(&head.headers) != "application/json" {
        return Ok(unreadable);
    }
    let held = connection.hold(body).await?;
    let parsed = held.inspect(&head.headers, move |body| Batch::parse(body, &sensitive_fields)).await?;
    let Some(batch) = parsed.flatten() else { return Ok(unreadable) };
    let effect = match batch.effect() {
        Effect::Read if parameters(head).next().is_some() => Effect::Write,
        effect => effect,
    };
    Ok(Classification { effect: Some(effect), batch: held.may_keep_parsed(&head.headers).then(|| batch.into()) })
}

fn parameters(head: &Parts) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
}

fn effect_of_url(head: &Parts, sensitive_fields: &[&str]) -> Option<Effect> {
    let documents: Vec<_> =
        parameters(head).filter(|(name, _)| name.eq_ignore_ascii_case("query")).map(|(_, text)| text).collect();
    // Any other key can name a stored document, which the server then runs instead.
    let has_other_key = parameters(head).any(|(name, _)| !matches!(&*name, "query" | "variables" | "operationName"));
    if has_other_key && (head.method == Method::POST || !documents.is_empty()) {
        return Some(Effect::Unreadable);
    }
    if documents.is_empty() {
        return None;
    }
    let calls = Calls::in_documents(documents.iter().map(AsRef::as_ref), sensitive_fields);
    Some(calls.map_or(Effect::Unreadable, |calls| calls.effect()))
}

impl Batch {
    pub fn parse(body: &[u8], sensitive_fields: &[&str]) -> Option<Self> {
        let items: Vec<&RawValue> = match body.trim_ascii_start().first()? {
            b'[' => serde_json::from_slice(body).ok()?,
            _ => vec![serde_json::from_slice(body).ok()?],
        };
        let mut requests: Vec<Request> = Vec::new();
        for item in items {
            // serde would also read an array as the fields in order.
            if !item.get().starts_with('{') {
                return None;
            }
            requests.push(serde_json::from_str(item.get()).ok()?);
        }
        let calls = Calls::in_documents(requests.iter().map(|request| request.query.as_str()), sensitive_fields)?;
        Some(Self { requests, calls })
    }

    pub fn effect(&self) -> Effect {
        // An extension can name a stored document, which the server then runs instead.
        let mut extensions = self.requests.iter().filter_map(|request| request.extensions.as_deref());
        if extensions.any(|raw| raw.get().contains('\\') || raw.get().contains("persisted")) {
            return Effect::Unreadable;
        }
        self.calls.effect()
    }
}

impl Calls {
    /// `None` where a document cannot be read.
    pub fn in_documents<'a>(documents: impl IntoIterator<Item = &'a str>, sensitive_fields: &[&str]) -> Option<Self> {
        let mut calls = Self::default();
        for text in documents {
            if text.len() > MAX_DOCUMENT_BYTES {
                return None;
            }
            let document = parse_query::<&str>(text).ok()?;
            calls.add_sensitive(&document, sensitive_fields);
            calls.add_mutations(&document);
        }
        Some(calls)
    }

    fn effect(&self) -> Effect {
        if self.has_write || !self.sensitive.is_empty() {
            Effect::Calls([&self.sensitive[..], &self.mutations[..]].concat())
        } else {
            Effect::Read
        }
    }

    fn add_mutations<'a>(&mut self, document: &Document<'a, &'a str>) {
        let mut pending = Vec::new();
        let mut fragments: HashMap<&str, Vec<_>> = HashMap::new();
        for definition in &document.definitions {
            match definition {
                Definition::Operation(OperationDefinition::Query(_) | OperationDefinition::SelectionSet(_)) => {}
                Definition::Operation(_) => pending.push(selections(definition)),
                Definition::Fragment(fragment) => {
                    fragments.entry(fragment.name).or_default().push(&fragment.selection_set);
                }
            }
        }
        self.has_write |= !pending.is_empty();
        while let Some(set) = pending.pop() {
            for selection in &set.items {
                match selection {
                    Selection::Field(field) => self.mutations.push(field.name.to_owned()),
                    Selection::InlineFragment(inline) => pending.push(&inline.selection_set),
                    // Each fragment is followed once, since fragments can refer to each other in a circle.
                    Selection::FragmentSpread(spread) => {
                        pending.extend(fragments.remove(spread.fragment_name).unwrap_or_default());
                    }
                }
            }
        }
    }

    fn add_sensitive<'a>(&mut self, document: &Document<'a, &'a str>, sensitive_fields: &[&str]) {
        let mut pending: Vec<_> = document.definitions.iter().map(selections).collect();
        while let Some(set) = pending.pop() {
            for selection in &set.items {
                match selection {
                    Selection::Field(field) => {
                        if sensitive_fields.contains(&field.name) {
                            self.sensitive.push(field.name.to_owned());
                        }
                        pending.push(&field.selection_set);
                    }
                    Selection::InlineFragment(inline) => pending.push(&inline.selection_set),
                    Selection::FragmentSpread(_) => {}
                }
            }
        }
    }
}

fn selections<'a, 'b>(definition: &'b Definition<'a, &'a str>) -> &'b SelectionSet<'a, &'a str> {
    match definition {
        Definition::Operation(OperationDefinition::SelectionSet(set)) => set,
        Definition::Operation(OperationDefinition::Query(query)) => &query.selection_set,
        Definition::Operation(OperationDefinition::Mutation(mutation)) => &mutation.selection_set,
        Definition::Operation(OperationDefinition::Subscription(subscription)) => &subscription.selection_set,
        Definition::Fragment(fragment) => &fragment.selection_set,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect_of(document: &str, sensitive_fields: &[&str]) -> Effect {
        Calls::in_documents([document], sensitive_fields).map_or(Effect::Unreadable, |calls| calls.effect())
    }

    #[test]
    fn a_mutation_is_found_wherever_it_hides() {
        for document in [
            "query A { a } mutation B { drop }",
            "mutation { harmless: drop }",
            "mutation { ...F } fragment F on Mutation { ... on Mutation { drop ...F } }",
            "query { a } # comment\rmutation { drop }",
        ] {
            assert_eq!(effect_of(document, &[]), Effect::Calls(vec!["drop".into()]), "{document}");
        }
        assert_eq!(effect_of("{ search(q: \"mutation { x }\") { id } }", &["x"]), Effect::Read);
        assert_eq!(effect_of("{ a { ...F } } fragment F on A { b: x }", &["x"]), Effect::Calls(vec!["x".into()]));
        assert_eq!(effect_of(&"{a".repeat(10_000), &[]), Effect::Unreadable);
    }
}
