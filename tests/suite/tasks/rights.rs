//! Whose rights tasks and quality rules have, and who sees what they have done.

use super::settle;
use crate::fixture::Fixture;

fn team() -> (Fixture, Fixture, Fixture) {
    let mut admin = Fixture::new();
    admin.script(
        "CREATE USER ann; CREATE USER bob; CREATE TABLE secret AS SELECT 'hush' AS word; CREATE TABLE done (who STRING);
         GRANT CREATE TASK, CREATE QUALITY RULE ON SCHEMA default TO ann; GRANT INSERT ON TABLE done TO ann",
    );
    let [ann, bob] = ["ann", "bob"].map(|name| {
        let mut user = admin.reopened();
        user.sql(&format!("SET SESSION AUTHORIZATION {name}"));
        user
    });
    (admin, ann, bob)
}

#[test]
fn a_task_has_the_rights_that_its_owner_has_when_it_runs() {
    let (mut admin, mut ann, _) = team();
    ann.script("CREATE TASK t SCHEDULE = '1 hour' AS INSERT INTO done SELECT current_user FROM secret; ALTER TASK t RESUME");
    assert!(admin.refusal("EXECUTE TASK t").contains("permission denied"));
    admin.sql("GRANT SELECT ON TABLE secret TO ann");
    admin.pass_hours(1);
    settle(&mut admin.scheduler());
    assert_eq!(admin.sql("FROM done"), ["ann"]);
    admin.sql("ALTER USER ann DISABLE");
    assert!(admin.refusal("EXECUTE TASK t").contains("disabled"));
    admin.script(
        "CREATE ROLE loader; GRANT ALL ON SCHEMA default TO ROLE loader; ALTER TASK t OWNER TO ROLE loader",
    );
    admin.sql("EXECUTE TASK t");
    assert_eq!(admin.sql("FROM done ORDER BY 1"), ["ann", "loader"]);
}

#[test]
fn an_operator_runs_a_task_and_does_not_read_its_errors() {
    let (mut admin, mut ann, mut bob) = team();
    admin.sql("GRANT SELECT ON TABLE secret TO ann");
    ann.sql("CREATE TASK t AS SELECT CAST(word AS INT) FROM secret");
    assert!(ann.refusal("EXECUTE TASK t").contains("hush"));
    assert!(bob.refusal("EXECUTE TASK t").contains("does not exist"));
    assert!(bob.sql("SHOW TASK HISTORY").is_empty());
    ann.sql("GRANT OPERATE, READ METADATA ON TASK t TO bob");
    assert_eq!(bob.refusal("EXECUTE TASK t"), "task t has failed: its owner can see why");
    for (user, count) in [(&mut ann, 3), (&mut bob, 0)] {
        let shown = [user.sql("SHOW TASK HISTORY"), user.sql("SHOW TASKS")].concat();
        assert_eq!((shown.len(), shown.iter().filter(|row| row.contains("hush")).count()), (3, count));
    }
    admin.sql("GRANT CREATE TASK ON SCHEMA default TO bob");
    assert!(bob.refusal("CREATE TASK u AFTER t AS SELECT 1").contains("lacks ALTER"));
    ann.sql("GRANT DROP ON TASK t TO bob");
    bob.sql("CREATE OR REPLACE TASK t AS FROM secret");
    assert!(![bob.sql("SHOW TASK HISTORY"), bob.sql("SHOW TASKS")].concat().concat().contains("hush"));
    assert!(bob.refusal("EXECUTE TASK t").contains("permission denied"));
}

#[test]
fn a_script_needs_a_privilege_that_only_its_name_grants_and_a_runner_with_leave() {
    let (mut admin, mut ann, _) = team();
    admin.script("GRANT ALL ON WORKSPACE default TO ann; GRANT ROLE workspace_admin TO ann");
    let create = "CREATE TASK t LANGUAGE SHELL AS $$ true $$";
    assert!(ann.refusal(create).contains("lacks RUN SCRIPTS"));
    admin.sql("GRANT RUN SCRIPTS ON WORKSPACE default TO ann");
    ann.sql(create);
    assert!(ann.refusal("EXECUTE TASK t").contains("--allow-scripts"));
}

#[test]
fn a_rule_counts_for_all_who_check_its_table_and_reads_with_its_owners_rights() {
    let (mut admin, mut ann, mut bob) = team();
    admin.script("INSERT INTO done VALUES ('x'); GRANT SELECT ON TABLE done, secret TO ann; GRANT SELECT ON TABLE done TO bob");
    let create = "CREATE QUALITY RULE r ON TABLE done REFERENCES (who) secret (word)";
    assert!(ann.refusal(create).contains("lacks ALTER"));
    admin.sql("GRANT ALTER ON TABLE done TO ann");
    ann.sql(create);
    assert!(bob.refusal("CHECK TABLE done").contains("r (1 of 1 row failed)"));
    admin.sql("REVOKE SELECT ON TABLE secret FROM ann");
    assert!(bob.refusal("CHECK TABLE done").contains("r (its owner can see why)"));
    assert!(bob.sql("FROM system.tasks.quality").is_empty());
}
