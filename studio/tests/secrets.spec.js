import { expect, test } from "@playwright/test";
import { withoutSecrets } from "../src/api/secrets";

test("each secret is blanked whole", () => {
  // `¶` stands for the value.
  const statements = [
    "CREATE USER user PASSWORD ¶",
    "CREATE USER select PASSWORD ¶",
    "CREATE CONNECTION c TYPE s3 secret_key ¶ region = 'r'",
    "create /* c */ user password password ¶; SELECT 'x'",
    "CREATE USER IF NOT EXISTS u COMMENT 'temporary password' IDENTIFIED BY ¶",
    "-- Create user for Ann's team\nALTER USER u SET PASSWORD ¶",
    "SELECT 1\nCREATE OR REPLACE CATALOG CONNECTION c TYPE postgres user = 'app_secret' password=¶ host = 'h'",
    "CREATE CONNECTION c TYPE kafka sasl_username='token' sasl_password = ¶",
    "CREATE CONNECTION c TYPE webhook url = ¶ token = ¶ format = 'slack'",
    "ALTER CONNECTION c SET access_key = ¶ aws_secret_access_key = ¶ service_account_key = ¶ api_key = ¶",
    `CREATE CATALOG c PROPERTIES ('type' = 'jdbc', 'password' = ¶, password_env = 'P', jdbc_url = 'jdbc:mysql://h/d')`,
    `FROM s3("uri" = "s3://b/f", "s3.secret_key" = ¶) WHERE session_token = 'kept'`,
  ];
  for (const statement of statements) {
    for (const value of ["'a;b''c -- d'", '"a b"', "`a`", "$$a'b$$", "E'a\\'b'", "hunter.2", "$p$x$p$"]) {
      expect(withoutSecrets(statement.replaceAll("¶", () => value))).toBe(statement.replaceAll("¶", "<secret>"));
    }
  }
  for (const before of ["SELECT 'it is\nFROM t;\n", "-- Ann's login: "]) {
    expect(withoutSecrets(`${before}CREATE USER u PASSWORD 'x';`)).toBe(`${before}CREATE USER u PASSWORD <secret>;`);
  }
  expect(withoutSecrets("CREATE USER u PASSWORD 'half typ")).toBe("CREATE USER u PASSWORD <secret>");
  expect(withoutSecrets("-- CREATE CONNECTION c TYPE es\n--   hosts = 'http://u:p@h' password = 'x'\nSELECT 1")).toBe(
    "-- CREATE CONNECTION c TYPE es\n--   hosts = <secret> password = <secret>\nSELECT 1",
  );
});

test("other text stays as it is", () => {
  const texts = [
    "-- Create user retention report\nFROM f JOIN d ON f.api_key = d.api_key AND url = 'https://shop/cart'",
    "-- create user accounts after a password reset\nSELECT password 'p'",
    "FROM t WHERE action = 'create user' AND token = 5",
    "SELECT 'Alter role' AS a; FROM visits WHERE session_token = 'abc'",
    "CREATE ROLE helpdesk COMMENT 'may reset a password'; UPDATE t SET password = 'x'",
    "-- create role for the team\nCREATE TASK x AS $$ SELECT 'token'; SELECT 1 $$",
    "ALTER USER u SET PASSWORD NULL",
    "-- create role for analysts\n-- FROM visits WHERE url = 'https://x/y'\nSELECT 1",
    "CREATE CONNECTION c TYPE s3\nFROM a JOIN b USING (k) WHERE url = 'x' AND a.token = b.token",
    `SELECT $$${"x€ y\n".repeat(2_000_000)}$$, '${"€".repeat(9_000_000)}'`,
    "CREATE USER u PASSWORD <secret>; CREATE CONNECTION c TYPE es password = <secret> user = 'u'",
  ];
  expect(texts.map(withoutSecrets)).toEqual(texts);
});
