//! How a card shows a request's body.

use crate::rig::*;

#[test]
fn a_card_lists_the_fields_of_a_form_and_of_multipart() {
    let rig = Rig::new(DEPLOY);
    let _job = rig.start_agent("call https://api.example/ -d 'to=a%40b&to=c'; printf '\\377' >blob; call https://api.example/ -F name=x -F 'file=@blob'");
    assert_has(text(&rig.approve()["detail"]), &["Form", "to: a@b\nto: c"]);
    assert_has(text(&rig.deny()["detail"]), &["Multipart", "name: x", "file (file blob): content NOT SHOWN: 1 byte"]);
}

#[test]
fn a_multipart_card_shows_a_name_that_servers_could_read_otherwise() {
    let rig = Rig::new(DEPLOY);
    let send = |head: &str| {
        format!(
            "printf -- '--b\\r\\n{head}\\r\\n\\r\\nyes\\r\\n--b--\\r\\n' | call https://api.example/ -H 'Content-Type: multipart/form-data; boundary=b' --data-binary @-\n"
        )
    };
    let disposition = |name: &str| format!("Content-Disposition: form-data; {name}");
    let twice = format!("{}\\r\\n{}", disposition("name=\"admin\""), disposition("name=\"comment\""));
    let _job = rig.start_agent(&(send(&disposition("x=\" name=comment \"; name=\"admin\"")) + &send(&twice)));
    assert_has(text(&rig.deny()["detail"]), &["name=\"admin\"]: yes"]);
    assert_has(text(&rig.deny()["detail"]), &["Content-Disposition is repeated"]);
}

#[test]
fn a_graphql_card_is_the_same_whether_or_not_the_body_is_compressed() {
    let rig = Rig::new(DEPLOY);
    rig.write("home/project/body", r#"{"query": "mutation M($id: ID) { close(id: $id) }", "variables": {"id": 7}}"#);
    let _job = rig.start_agent(
        "call https://api.example/graphql --json @body
         gzip <body | call https://api.example/graphql --json @- -H 'Content-Encoding: gzip'",
    );
    for _ in ["plain", "compressed"] {
        assert_has(
            text(&rig.deny()["detail"]),
            &["GraphQL mutation close\nid: 7\n│ mutation M($id: ID) { close(id: $id) }"],
        );
    }
}
