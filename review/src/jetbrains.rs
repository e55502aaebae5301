//! Reads the XML in which JetBrains IDEs keep a project's state, as nested keys.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value};

/// Each component by its name. It holds either JSON, or the text of its elements under their names.
/// `None` for anything that the IDE would not write, such as a document type, which could define entities.
pub fn parse(text: &str) -> Option<Value> {
    if text.replace("<![CDATA[", "").contains("<!") {
        return None;
    }
    // In another encoding, the IDE could see elements where this sees text.
    let body = text.strip_prefix(r#"<?xml version="1.0" encoding="UTF-8"?>"#).unwrap_or(text);
    let [(_, project)] = elements(body)?.try_into().ok()?;
    let mut components = Map::new();
    for (tag, content) in elements(project)? {
        let is_component = tag.name().as_ref() == b"component";
        let name = name_of(&tag).filter(|_| is_component)?;
        if components.insert(name, component(&tag, content)?).is_some() {
            return None;
        }
    }
    Some(components.into())
}

fn component(tag: &BytesStart, content: &str) -> Option<Value> {
    let mut fields = match elements(content) {
        Some(elements) => by_name(elements)?,
        None => json_in(content)?,
    };
    if tag.attributes().count() > 1 && fields.insert("<attributes>".into(), text_of(tag).into()).is_some() {
        return None;
    }
    Some(fields.into())
}

fn by_name(elements: Vec<(BytesStart, &str)>) -> Option<Map<String, Value>> {
    let mut fields = Map::new();
    for (tag, content) in elements {
        let kind = String::from_utf8_lossy(tag.name().as_ref()).into_owned();
        let name = if kind == "option" { name_of(&tag)? } else { kind };
        let texts = fields.entry(name).or_insert(Value::Array(Vec::new()));
        texts.as_array_mut()?.push(format!("<{}>{content}", text_of(&tag)).into());
    }
    Some(fields)
}

fn json_in(content: &str) -> Option<Map<String, Value>> {
    match content.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
        Some(json) if !json.contains("]]>") => serde_json::from_str(json).ok(),
        None if !content.contains('<') => serde_json::from_str(&unescape(content).ok()?).ok(),
        _ => None,
    }
}

/// Each element's tag and content. `None` if there is anything but blanks between them.
fn elements(text: &str) -> Option<Vec<(BytesStart<'_>, &str)>> {
    let mut reader = Reader::from_str(text);
    let mut elements = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => {
                let span = reader.read_to_end(tag.name()).ok()?;
                elements.push((tag, text.get(span.start as usize..span.end as usize)?));
            }
            Event::Empty(tag) => elements.push((tag, "")),
            Event::Text(blanks) if blanks.trim_ascii().is_empty() => {}
            Event::Eof => return Some(elements),
            _ => return None,
        }
    }
}

fn name_of(tag: &BytesStart) -> Option<String> {
    let name = tag.try_get_attribute("name").ok()??;
    String::from_utf8(name.value.into()).ok()
}

fn text_of(tag: &BytesStart) -> String {
    String::from_utf8_lossy(tag).into()
}
