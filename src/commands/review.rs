//! `review`: shows the changes to files that could run outside a session, and takes the answers.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use garita_admin::protocol::ReviewScope;
use garita_policy::text::visible;
use garita_review::Review;
use serde::Serialize;

use crate::cli::ReviewOptions;
use crate::client::Client;
use crate::console::{self, BAD, BOLD, DIM, GOOD, say};
use crate::paths::resolve_folder;
use crate::reviews::{Reviews, heading, update_cards};

#[derive(Serialize)]
struct Row<'a> {
    id: String,
    path: String,
    state: &'static str,
    branch: Option<&'a str>,
    diff: String,
}

pub fn review(client: &Client, options: ReviewOptions) -> Result<()> {
    let reviews = Reviews::new(&client.home);
    reviews.finish_interrupted();
    let result = if !options.keep.is_empty() {
        keep(client, &reviews, &options.keep)
    } else if !options.put_back.is_empty() {
        put_back(&reviews, &options.put_back)
    } else {
        list(&reviews, options.format.json)
    };
    update_cards(&client.home, ReviewScope::default());
    result
}

fn list(reviews: &Reviews, as_json: bool) -> Result<()> {
    let unanswered = reviews.unanswered();
    for review in &unanswered {
        if as_json {
            console::json(&row(review))?;
        } else {
            show(review)?;
            say!("  {DIM}{}{DIM:#}\n", review.state.answers())?;
        }
        reviews.store.note_shown(review)?;
    }
    if as_json {
        return Ok(());
    }
    if unanswered.is_empty() {
        say!("Nothing waits for review.")?;
    } else {
        say!("Answer with `garita review --keep PATH` or `garita review --put-back PATH`. An id serves as a path.")?;
    }
    Ok(())
}

fn keep(client: &Client, reviews: &Reviews, paths: &[PathBuf]) -> Result<()> {
    let chosen = choose(reviews, paths)?;
    let has_changed = chosen.iter().any(|review| reviews.store.differs_from_shown(review));
    for review in &chosen {
        show(review)?;
        reviews.store.note_shown(review)?;
    }
    ensure!(!has_changed, "this has changed since you last saw it; if you want it as it is now, run the command again");
    // An attached machine has no passphrase to check. A confined session cannot run this command there either.
    if !client.is_far() {
        client.authenticate()?;
    }
    for review in &chosen {
        say!("{}", visible(&reviews.keep(review)?))?;
    }
    Ok(())
}

fn put_back(reviews: &Reviews, paths: &[PathBuf]) -> Result<()> {
    let chosen = choose(reviews, paths)?;
    let mut has_failed = false;
    for review in &chosen {
        match reviews.put_back(review) {
            Ok(done) => say!("{}", visible(&done))?,
            Err(error) => {
                console::tell(format!("{error:#}"));
                has_failed = true;
            }
        }
    }
    // A change that was committed too stays on its branch.
    for left in reviews.unanswered().iter().filter(|left| chosen.iter().any(|review| review.concerns(&left.path))) {
        console::tell(format!("still waiting: {}", heading(left)));
    }
    ensure!(!has_failed, "not all of it was put back");
    Ok(())
}

/// The reviews that the paths or ids name.
fn choose(reviews: &Reviews, paths: &[PathBuf]) -> Result<Vec<Review>> {
    let mut unanswered = reviews.unanswered();
    let mut absolute = Vec::new();
    for path in paths {
        absolute.push(resolve_folder(&std::path::absolute(path)?));
    }
    let names =
        |review: &Review, given: &Path, absolute: &Path| review.concerns(absolute) || given == Path::new(&review.id());
    for (given, absolute) in paths.iter().zip(&absolute) {
        if !unanswered.iter().any(|review| names(review, given, absolute)) {
            bail!("{} does not wait for review; `garita review` shows what does", given.display());
        }
    }
    unanswered.retain(|review| paths.iter().zip(&absolute).any(|(given, absolute)| names(review, given, absolute)));
    Ok(unanswered)
}

fn show(review: &Review) -> Result<()> {
    say!("{BOLD}{}{BOLD:#}  [{}]", visible(&heading(review)), review.id())?;
    for line in review.difference() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => anstyle::Style::new(),
        };
        say!("  {style}{}{style:#}", visible(&line))?;
    }
    Ok(())
}

fn row(review: &Review) -> Row<'_> {
    Row {
        id: review.id(),
        path: review.path.to_string_lossy().into(),
        state: review.state.name(),
        branch: review.state.branch(),
        diff: review.difference().join("\n"),
    }
}
