//! What stands around the queries of a `WITH` list. Its names may be words such as `values` or `update`, so it is read
//! by its grammar, and never searched for keywords.

use super::reader::Reader;

/// For what follows the word `WITH`. It reads nothing, and gives `false`, if that is no list of queries.
pub fn pass_first_head(reader: &mut Reader) -> bool {
    // `recursive` may be the name itself.
    let mut after_keyword = *reader;
    after_keyword.accept(&["recursive"]);
    for mut attempt in [after_keyword, *reader] {
        if pass_head(&mut attempt).is_some() {
            *reader = attempt;
            return true;
        }
    }
    false
}

/// `name (columns) AS MATERIALIZED (`
pub fn pass_head(reader: &mut Reader) -> Option<()> {
    reader.name()?;
    if reader.accept(&["("]) {
        pass_names(reader)?;
        reader.expect(&[")"])?;
    }
    reader.expect(&["as"])?;
    reader.skip_any(&["not", "materialized"]);
    reader.expect(&["("])
}

/// The `SEARCH` and `CYCLE` clauses that may follow a query.
pub fn pass_tail(reader: &mut Reader) -> Option<()> {
    if reader.accept(&["search"]) {
        reader.skip_any(&["breadth", "depth"]);
        reader.expect(&["first", "by"])?;
        pass_names(reader)?;
        reader.expect(&["set"])?;
        reader.name()?;
    }
    if reader.accept(&["cycle"]) {
        // Only names and constants come before this word, which is reserved.
        reader.skip_past("using").then_some(())?;
        reader.name()?;
    }
    Some(())
}

fn pass_names(reader: &mut Reader) -> Option<()> {
    reader.name()?;
    while reader.accept(&[","]) {
        reader.name()?;
    }
    Some(())
}
