//! A project's env files decide a variable in a session, as they do outside.

use crate::rig::*;

const POLICY: &str = "\
credentials:
  shop: {postgres: app@localhost/shop}
  deploy: {hosts: [api.example], env: DEPLOY_TOKEN}
  github: {service: github}
";
const OTHER_KEY: &str = "Zq81hT5vLw0Kd93mXc27Rb64";

/// Whether a session has the variable, when the project has only this file.
fn is_set_beside(rig: &Rig, variable: &str, file: &str, line: &str) -> bool {
    rig.write(&format!("home/project/{file}"), format!("\u{feff}{line}\r\n"));
    let run = rig.agent(&format!("printenv {variable} | wc -l"));
    rig.sh(&format!("rm {file}")).ok();
    let is_set = run.ok() == "1";
    assert_eq!(run.stderr.contains(&format!("{variable} is left to the project, since {file}")), !is_set);
    is_set
}

#[test]
fn a_databases_variable_is_left_unset_where_an_env_file_names_another_database() {
    let rig = Rig::new(POLICY);
    for (file, value, is_set) in [
        (".env.test", "postgres://app:x@localhost:5432/shop_test", false),
        ("apps/api/.env", "postgres://app:x@db.example/shop", false),
        (".env", "postgres://notes:x@localhost/shop", false),
        (".env", "\"file:./dev.db\"", false),
        (".env", "postgresql://app:x@127.0.0.1:5432/shop?sslmode=prefer", true),
        (".env", "${DATABASE_URL}", true),
        (".env", "", true),
        (".env.example", "postgres://user:x@host/name", true),
    ] {
        assert_eq!(is_set_beside(&rig, "DATABASE_URL", file, &format!("DATABASE_URL={value}")), is_set, "{value}");
    }
    assert!(is_set_beside(&rig, "DATABASE_URL", ".env", "# DATABASE_URL=postgres://app:x@localhost/old"));

    rig.write("home/project/.env.test", "DATABASE_URL=postgres://app@localhost/shop_test");
    let load = "node --env-file=.env.test -p process.env.DATABASE_URL";
    assert_eq!(rig.agent(load).ok(), rig.sh(load).ok());
    assert_eq!(rig.session("$KEY --unconfined", load).finish().ok(), rig.sh(load).ok());
    assert!(rig.sh(&format!("DATABASE_URL=mine garita $KEY run -- {load}")).ok().ends_with("/shop"));
}

#[test]
fn an_applications_key_is_left_to_an_env_file_that_has_another_and_a_tools_login_is_not() {
    let rig = Rig::new(POLICY);
    let placeholder = rig.agent("echo $DEPLOY_TOKEN").ok().to_owned();
    for (value, is_set) in [(OTHER_KEY, false), (&placeholder, true), (SECRET, true), ("changeme", true)] {
        assert_eq!(is_set_beside(&rig, "DEPLOY_TOKEN", ".env", &format!("DEPLOY_TOKEN={value}")), is_set, "{value}");
    }
    assert!(is_set_beside(&rig, "GITHUB_TOKEN", ".env", &format!("GITHUB_TOKEN={OTHER_KEY}")));
}
