//! Paging by `limit` and `marker`.

use serde_json::{Value, json};

use super::reply::{Answer, Fault};
use crate::host::message::{Request, Response};
use crate::model::World;

const MAX_LIMIT: usize = 1000;

/// How many items the page may have.
pub(super) fn size(world: &World, request: &Request) -> Answer<usize> {
    let asked = match request.param("limit") {
        Some(text) => {
            text.parse().map_err(|_| Fault::new(400, "limit param must be an integer"))?
        }
        None => 0,
    };
    Ok(world.page_size(if asked == 0 { MAX_LIMIT } else { asked.min(MAX_LIMIT) }))
}

/// A page of `collection`. Any full page has a next link, even the last.
pub(super) fn linked(
    request: &Request,
    collection: &str,
    items: Vec<Value>,
    size: usize,
) -> Response {
    let last = items.last().filter(|_| items.len() == size).and_then(|item| item["id"].as_str());
    let next = last.map(|marker| {
        let kept =
            form_urlencoded::parse(request.query.as_bytes()).filter(|(key, _)| key != "marker");
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(kept).append_pair("marker", marker).finish();
        format!("{}{}?{query}", request.link_origin, request.path)
    });
    let mut body = json!({});
    body[collection] = items.into();
    if let Some(href) = next {
        body[format!("{collection}_links")] = json!([{"rel": "next", "href": href}]);
    }
    Response::json(200, &body)
}
