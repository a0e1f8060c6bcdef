//! Holds access to a model of its own: random changes of grants, roles, members and tables, and after each, every row
//! of the matrix as every user. The model works by names, and shares no code with the catalog.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use lakebed_table::{ErrorKind, Lake};

use super::{Client, matrix, seeds};
use crate::fixture::Fixture;

const USERS: [&str; 3] = ["ann", "bob", "cat"];
const ROLES: [&str; 2] = ["inner_role", "outer_role"];
const WORKSPACES: [&str; 2] = ["default", "team"];
const SCHEMAS: [&str; 2] = ["north", "south"];
/// The objects that each schema has besides its tables: their letters, their kinds, and their privileges.
const OTHERS: [(char, &str, &[&str]); 8] = [
    ('b', "TABLE", OF_ROWS),
    ('v', "VIEW", OF_ROWS),
    ('d', "DYNAMIC TABLE", OF_ROWS),
    ('c', "STREAM", OF_ROWS),
    ('o', "VOLUME", OF_FILES),
    ('m', "MODEL", OF_FILES),
    ('p', "PIPE", &["ALTER", "DROP", "READ METADATA", "OPERATE"]),
    ('f', "FUNCTION", &["ALTER", "DROP", "READ METADATA", "USE"]),
];
const OF_ROWS: &[&str] =
    &["SELECT", "SELECT", "INSERT", "UPDATE", "DELETE", "ALTER", "DROP", "READ METADATA", "OPERATE"];
const OF_FILES: &[&str] = &["READ", "WRITE", "ALTER", "DROP", "READ METADATA"];
const OF_SCHEMAS: &[&str] = &[
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "ALTER",
    "DROP",
    "READ METADATA",
    "OPERATE",
    "READ",
    "WRITE",
    "USE",
    "CREATE TABLE",
    "CREATE VIEW",
    "CREATE STREAM",
    "CREATE DYNAMIC TABLE",
    "CREATE VOLUME",
    "CREATE PIPE",
    "CREATE FUNCTION",
    "CREATE MODEL",
    "CREATE TASK",
    "CREATE QUALITY RULE",
];

/// A grantee, a workspace, a privilege, and the text after ON. A role is had as the privilege `ROLE` on its name.
type Grant = (&'static str, &'static str, &'static str, String);

#[derive(Default)]
struct Model {
    /// Whether each has the grant option.
    grants: BTreeMap<Grant, bool>,
    members: BTreeSet<&'static str>,
    /// The names of the tables, with their schemas.
    tables: Vec<String>,
    owners: BTreeMap<String, &'static str>,
    /// The names under which users have owned tables that may since have been dropped or replaced.
    former_owners: BTreeSet<(String, &'static str)>,
    made: usize,
}

/// The name of an object, its kind, and its privileges.
type Object = (String, &'static str, &'static [&'static str]);

fn other(schema: &str, letter: char) -> Object {
    match OTHERS.into_iter().find(|other| other.0 == letter) {
        Some((_, kind, privileges)) => (format!("{schema}.its_{letter}"), kind, privileges),
        None => (schema.to_owned(), "SCHEMA", OF_SCHEMAS),
    }
}

fn schema_of(name: &str) -> &str {
    name.split('.').next().unwrap()
}

impl Model {
    fn roles(&self, user: &'static str, workspace: &'static str) -> Vec<&'static str> {
        let mut roles = vec![user];
        for _ in ROLES {
            let has = |role: &&str| {
                roles
                    .iter()
                    .any(|own| self.grants.contains_key(&(own, workspace, "ROLE", (*role).to_owned())))
            };
            roles.extend(Vec::from_iter(ROLES.into_iter().filter(has)));
        }
        roles
    }

    /// The privileges that `user` holds on `object`, each with whether it can be granted on.
    fn held(
        &self,
        user: &'static str,
        workspace: &'static str,
        (name, kind, privileges): &Object,
    ) -> BTreeMap<&str, bool> {
        if self.owners.get(name) == Some(&user) {
            return privileges.iter().map(|privilege| (*privilege, true)).collect();
        }
        let mut places = vec![format!("{kind} {name}"), format!("SCHEMA {}", schema_of(name))];
        places.extend(
            ["TABLE", "VIEW", "DYNAMIC TABLE"]
                .contains(kind)
                .then(|| format!("ALL TABLES IN SCHEMA {}", schema_of(name))),
        );
        let (roles, mut held) = (self.roles(user, workspace), BTreeMap::new());
        for ((grantee, there, privilege, on), is_grantable) in &self.grants {
            let counts = *there == workspace && (workspace == "default" || self.members.contains(user));
            if counts && roles.contains(grantee) && places.contains(on) && privileges.contains(privilege) {
                *held.entry(*privilege).or_default() |= is_grantable;
            }
        }
        held
    }

    fn objects_in(&self, schema: &str) -> Vec<Object> {
        let tables = self.tables.iter().filter(|table| schema_of(table) == schema);
        tables
            .map(|table| (table.clone(), "TABLE", OF_ROWS))
            .chain(OTHERS.map(|(letter, ..)| other(schema, letter)))
            .collect()
    }

    fn allows(&self, user: &'static str, workspace: &'static str, word: &str, object: &Object) -> bool {
        let held = self.held(user, workspace, object);
        let has_any = |privileges: &[&str]| privileges.iter().any(|privilege| held.contains_key(privilege));
        match word {
            "NEVER" => false,
            "SEE" if object.1 == "SCHEMA" && held.is_empty() => {
                self.objects_in(&object.0).iter().any(|inner| self.allows(user, workspace, "SEE", inner))
            }
            "SEE" => !held.is_empty(),
            "STATISTICS" => has_any(&["READ METADATA", "ALTER", "SELECT", "READ"]),
            "DEFINITION" => {
                has_any(&["READ METADATA", "ALTER"]) || (object.1 == "TABLE" && has_any(&["SELECT"]))
            }
            "OPERATE" => has_any(&["OPERATE", "ALTER"]),
            "GRANTING" => held.get("SELECT") == Some(&true),
            "OWN" => self.owners.get(&object.0) == Some(&user),
            privilege => has_any(&[privilege]),
        }
    }

    fn new_name(&mut self, schema: &str) -> String {
        self.made += 1;
        format!("{schema}.table_{:03}", self.made)
    }

    /// Moves what is granted on the table `old` to `new`, or with none ends it.
    fn move_grants(&mut self, old: &str, new: Option<&str>) {
        let moved = Vec::from_iter(self.grants.extract_if(.., |grant, _| grant.3 == format!("TABLE {old}")));
        let owner = self.owners.remove(old);
        self.former_owners.extend(owner.map(|owner| (old.to_owned(), owner)));
        if let Some(new) = new {
            self.grants.extend(
                moved.into_iter().map(|((a, b, c, _), option)| ((a, b, c, format!("TABLE {new}")), option)),
            );
            self.owners.extend(owner.map(|owner| (new.to_owned(), owner)));
        }
    }

    /// Makes a random change, and returns the statements that make it in the lake.
    fn change(&mut self, rng: &mut Rng) -> String {
        let (user, workspace, schema) =
            (rng.choice(USERS).unwrap(), rng.choice(WORKSPACES).unwrap(), rng.choice(SCHEMAS).unwrap());
        let position = rng.usize(..self.tables.len());
        let table = self.tables[position].clone();
        let grantee = if rng.u8(..3) == 0 { rng.choice(ROLES).unwrap() } else { user };
        let revoked = rng.choice(self.grants.keys()).cloned();
        match rng.u8(..40) {
            0..22 => {
                let (on, privileges) = match rng.u8(..8) {
                    0..3 => (format!("TABLE {table}"), OF_ROWS),
                    3 => (format!("ALL TABLES IN SCHEMA {schema}"), OF_ROWS),
                    4 | 5 => (format!("SCHEMA {schema}"), OF_SCHEMAS),
                    _ => Some(other(schema, rng.choice(OTHERS).unwrap().0))
                        .map(|(name, kind, own)| (format!("{kind} {name}"), own))
                        .unwrap(),
                };
                let (count, option) = (rng.usize(1..=privileges.len() / 2), rng.u8(..5) == 0);
                let chosen = rng.choose_multiple(privileges.iter().copied(), count);
                chosen.iter().for_each(|privilege| {
                    *self.grants.entry((grantee, workspace, privilege, on.clone())).or_default() |= option
                });
                let option = if option { "WITH GRANT OPTION" } else { "" };
                format!("GRANT {} ON {on} TO {grantee} IN WORKSPACE {workspace} {option}", chosen.join(", "))
            }
            22..28 if let Some(grant @ (grantee, workspace, privilege, on)) = &revoked => {
                self.grants.remove(grant);
                if let Some(schema) = on.strip_prefix("ALL TABLES IN SCHEMA ") {
                    let within = ["TABLE", "VIEW", "DYNAMIC TABLE"].map(|kind| format!("{kind} {schema}."));
                    self.grants.retain(|own, _| {
                        (own.0, own.1, own.2) != (grantee, workspace, privilege)
                            || !within.iter().any(|start| own.3.starts_with(start))
                    });
                }
                self.grants.remove(&(grantee, workspace, privilege, format!("ALL TABLES IN {on}")));
                let what =
                    if *privilege == "ROLE" { format!("ROLE {on}") } else { format!("{privilege} ON {on}") };
                format!("REVOKE {what} FROM {grantee} IN WORKSPACE {workspace}")
            }
            22..32 => {
                let (role, grantee) = if grantee == ROLES[1] {
                    (ROLES[0], grantee)
                } else {
                    (rng.choice(ROLES).unwrap(), user)
                };
                self.grants.insert((grantee, workspace, "ROLE", role.to_owned()), false);
                format!("GRANT ROLE {role} TO {grantee} IN WORKSPACE {workspace}")
            }
            32 | 33 => {
                let is_added = !self.members.remove(user) && self.members.insert(user);
                format!("ALTER WORKSPACE team {} USER {user}", if is_added { "ADD" } else { "REMOVE" })
            }
            34 | 35 => {
                let new = self.new_name(schema);
                self.move_grants(&table, Some(&new));
                self.tables[position].clone_from(&new);
                format!("ALTER TABLE {table} RENAME TO {new}")
            }
            36 => {
                self.move_grants(&table, None);
                format!("DROP TABLE {table}; CREATE {}", definition(&table))
            }
            37 => format!("CREATE OR REPLACE {}", definition(&table)),
            38 => {
                let former = self.owners.insert(table.clone(), user);
                self.former_owners.extend(former.map(|owner| (table.clone(), owner)));
                format!("ALTER TABLE {table} OWNER TO {user}")
            }
            _ => {
                let role = rng.choice(ROLES).unwrap();
                self.grants.retain(|grant, _| grant.0 != role && grant.3 != role);
                format!("DROP ROLE {role}; CREATE ROLE {role}")
            }
        }
    }
}

fn definition(table: &str) -> String {
    format!("TABLE {table} PRIMARY KEY (k) PARTITIONED BY (x) AS SELECT 1 AS k, 1 AS x")
}

fn set_up(admin: &mut Client, model: &mut Model) {
    admin.script("CREATE WORKSPACE team; CREATE USER other; ALTER WORKSPACE team ADD USER other");
    USERS
        .iter()
        .for_each(|user| admin.script(&format!("CREATE USER {user}; ALTER WORKSPACE team ADD USER {user}")));
    ROLES.iter().for_each(|role| admin.script(&format!("CREATE ROLE {role}")));
    for schema in SCHEMAS {
        admin.script(&format!(
            "CREATE SCHEMA {schema}; USE {schema}; CREATE TABLE its_b AS SELECT 1 AS k; CREATE VIEW its_v AS FROM its_b;
            CREATE DYNAMIC TABLE its_d AS FROM its_b; CREATE STREAM its_c ON TABLE its_b; CREATE VOLUME its_o;
            COPY INTO VOLUME its_o FILE 'a.csv' FROM its_b; CREATE PIPE its_p AS COPY INTO its_b FROM VOLUME its_o USING CSV;
            CREATE FUNCTION its_f(a) AS a + 1; CREATE MODEL its_m; ALTER MODEL its_m ADD VERSION FROM VOLUME its_o;
            ALTER MODEL its_m ADD VERSION FROM VOLUME its_o; ALTER MODEL its_m SET ALIAS first = 1"
        ));
        let table = model.new_name(schema);
        admin.sql(&format!("CREATE {}", definition(&table)));
        model.tables.push(table);
    }
    model.members.extend(USERS);
}

/// Runs the rows of the matrix on `table`, and returns those of them that were allowed.
fn check(
    model: &Model,
    client: &mut Client,
    (user, workspace): (&'static str, &'static str),
    table: &str,
    history: &str,
) -> Vec<&'static str> {
    let object = |letter| {
        if letter == 't' { (table.to_owned(), "TABLE", OF_ROWS) } else { other(schema_of(table), letter) }
    };
    let hidden_in = |workspaces: &[&'static str]| {
        let is_seen = |name: &String| {
            workspaces
                .iter()
                .any(|workspace| model.allows(user, workspace, "SEE", &(name.clone(), "TABLE", OF_ROWS)))
        };
        Vec::from_iter(
            model.tables.iter().filter(|name| !is_seen(name)).map(|name| name.rsplit('.').next().unwrap()),
        )
    };
    let (hidden_here, hidden_everywhere) = (hidden_in(&[workspace]), hidden_in(&WORKSPACES));
    let mut allowed = Vec::new();
    for matrix::Row { needs, sql: template } in matrix::rows() {
        let sql = "tsbvdcompf".chars().fold(template.to_owned(), |sql, letter| {
            sql.replace(&format!("{{{letter}}}"), &object(letter).0)
        });
        let is_allowed =
            needs.iter().all(|(word, letter)| model.allows(user, workspace, word, &object(*letter)));
        let is_alone = [
            "OPTIMIZE",
            "VACUUM",
            "MAINTAIN",
            "EXPORT",
            "REFRESH",
            "EXECUTE",
            "BEGIN",
            "SET",
            "CREATE INSTANCE",
            "BACKUP",
            "MERGE BRANCH",
        ]
        .iter()
        .any(|word| sql.starts_with(word));
        if !is_alone {
            client.script("BEGIN; SAVEPOINT a");
        }
        let outcome = client.try_sql(&sql);
        if client.0.is_in_transaction() {
            client.sql("ROLLBACK");
        }
        let context = || format!("{user} in {workspace}: {sql}\ngives {outcome:?}\nafter\n{history}");
        let shown = outcome.as_ref().map_or_else(ToString::to_string, |rows| rows.join("\n"));
        assert!(outcome.is_ok() == is_allowed, "{}", context());
        // A user's own grants are listed for all of their workspaces.
        let hidden = if sql.to_lowercase().ends_with("grants") { &hidden_everywhere } else { &hidden_here };
        // The owner of a dropped table still sees it, and a new table may have its name.
        let was_own = |name: &str| {
            sql.contains("TABLES HISTORY")
                && model.former_owners.iter().any(|(table, owner)| table.ends_with(name) && *owner == user)
        };
        // A user's jobs have the names that their own statements had.
        let is_repeated = |name: &str| sql.contains(name) || sql == "SHOW JOBS";
        assert!(
            !hidden.iter().any(|name| shown.contains(name) && !is_repeated(name) && !was_own(name)),
            "{}",
            context()
        );
        if let Err(error) = &outcome {
            assert!(
                shown.to_lowercase().contains("permission denied") || sql.contains("its_f("),
                "{}",
                context()
            );
            // Where the statement needs one thing, its refusal either names that or is the error of a missing object.
            if let [(word, letter)] = needs[..]
                && word != "NEVER"
            {
                let is_seen = model.allows(user, workspace, "SEE", &object(letter));
                assert_eq!(error.kind() == ErrorKind::PermissionDenied, is_seen, "{}", context());
                assert!(!is_seen || !OF_SCHEMAS.contains(&word) || shown.contains(word), "{}", context());
            }
        }
        if is_allowed && sql.starts_with("USE") && (workspace == "default" || model.members.contains(user)) {
            client.script(&format!("USE WORKSPACE {workspace}; USE default.default"));
        }
        allowed.extend(is_allowed.then_some(template));
    }
    allowed
}

/// A user's sessions in each workspace, which stay open through all changes.
fn sessions(lake: &Lake, user: &str) -> [Client; 2] {
    WORKSPACES.map(|workspace| {
        let mut client = Client::of(lake, user);
        client.script(&format!("USE WORKSPACE {workspace}; USE default.default"));
        client
    })
}

#[test]
fn every_statement_of_every_user_is_allowed_just_as_the_model_says() {
    for seed in seeds(0..1) {
        let (fixture, mut rng, mut model, mut history) =
            (Fixture::new(), Rng::with_seed(seed), Model::default(), String::new());
        let mut admin = Client::administrator(&fixture.lake);
        set_up(&mut admin, &mut model);
        let mut clients = USERS.map(|user| sessions(&fixture.lake, user));
        for _ in 0..8 {
            for _ in 0..8 {
                let change = model.change(&mut rng);
                admin.script(&change);
                history += &format!("{change};\n");
            }
            for (user, clients) in USERS.into_iter().zip(&mut clients) {
                let place = if model.members.contains(user) { rng.usize(..2) } else { 0 };
                let table = rng.choice(&model.tables).unwrap();
                check(
                    &model,
                    &mut clients[place],
                    (user, WORKSPACES[place]),
                    table,
                    &format!("{history}seed {seed}"),
                );
                // A session whose user has been removed from its workspace keeps nothing of it.
                if !model.members.contains(user) && model.owners.get(table) != Some(&user) {
                    clients[1].is_denied(&format!("FROM {table}"));
                }
            }
        }
    }
}

#[test]
fn each_row_of_the_matrix_works_for_a_user_who_has_all_privileges_on_its_schema() {
    let (fixture, mut model) = (Fixture::new(), Model::default());
    let mut admin = Client::administrator(&fixture.lake);
    set_up(&mut admin, &mut model);
    let table = model.tables[0].clone();
    admin.script(&format!("GRANT ALL ON SCHEMA north TO ann; ALTER TABLE {table} OWNER TO ann"));
    model.grants.extend(
        OF_SCHEMAS.iter().map(|privilege| (("ann", "default", *privilege, "SCHEMA north".to_owned()), false)),
    );
    model.owners.insert(table.clone(), "ann");
    let allowed = check(&model, &mut Client::of(&fixture.lake, "ann"), ("ann", "default"), &table, "");
    assert_eq!(allowed.len(), matrix::rows().iter().filter(|row| row.needs != [("NEVER", 's')]).count());
}

#[test]
fn the_readers_of_a_table_are_those_whom_the_model_lets_select() {
    for seed in seeds(0..2) {
        let (fixture, mut rng, mut model) = (Fixture::new(), Rng::with_seed(seed), Model::default());
        let mut admin = Client::administrator(&fixture.lake);
        set_up(&mut admin, &mut model);
        let mut found = 0;
        for _ in 0..80 {
            admin.script(&model.change(&mut rng));
            let table = rng.choice(&model.tables).unwrap();
            let places = USERS.into_iter().flat_map(|user| WORKSPACES.map(|workspace| (user, workspace)));
            let expected = places.filter(|(user, workspace)| {
                (*workspace == "default" || model.members.contains(user))
                    && model.allows(user, workspace, "SELECT", &(table.clone(), "TABLE", OF_ROWS))
            });
            let expected = Vec::from_iter(expected.map(|(user, workspace)| format!("{user} in {workspace}")));
            let query =
                format!("SELECT DISTINCT reader || ' in ' || workspace FROM readers('{table}') ORDER BY 1");
            assert_eq!(admin.sql(&query), expected, "seed {seed}");
            found += expected.len();
        }
        assert!(found > 0);
    }
}

#[test]
fn readers_gives_each_reason_to_those_who_may_know_it() {
    let fixture = Fixture::new();
    let mut admin = Client::administrator(&fixture.lake);
    admin.script(
        "CREATE WORKSPACE w; CREATE TABLE w.default.t (k INT); CREATE ROLE a; CREATE ROLE b; CREATE SHARE s;
        CREATE USER ann; CREATE USER bob; CREATE USER cat; CREATE USER dan; CREATE USER eve; CREATE USER gone;
        GRANT SELECT ON SCHEMA w.default TO ROLE b; GRANT ROLE b TO ROLE a; GRANT ROLE a TO USER ann;
        ALTER WORKSPACE w ADD USER bob, dan; GRANT ROLE workspace_analyst TO USER bob IN WORKSPACE w;
        GRANT ROLE workspace_admin TO USER dan IN WORKSPACE w; GRANT ROLE instance_admin TO USER cat;
        GRANT ROLE a TO USER gone; ALTER USER gone DISABLE; GRANT SELECT ON TABLE w.default.t TO SHARE s",
    );
    let query = "SELECT concat_ws(', ', reader, workspace, roles, reason) FROM readers('w.default.t')";
    let all = [
        "ann, default, a > b, SELECT on schema w.default",
        "bob, w, workspace_analyst, SELECT on workspace w",
        "cat, instance_admin, administration of the lake",
        "dan, w, workspace_admin, SELECT on workspace w",
        "s, SELECT on table w.default.t",
    ];
    assert_eq!(admin.sql(query), all);
    assert_eq!(Client::of(&fixture.lake, "ann").sql(query), all[..1]);
    let mut dan = Client::of(&fixture.lake, "dan");
    dan.script("USE WORKSPACE w");
    assert_eq!(dan.sql(query), [all[1], all[3]]);
    Client::of(&fixture.lake, "eve").is_denied(query);
    admin.script("CREATE STREAM c ON TABLE w.default.t; GRANT SELECT ON STREAM c TO ann; GRANT SELECT ON STREAM c TO eve");
    assert_eq!(admin.sql("SELECT reader FROM readers('c')"), ["ann", "cat"]);
}
