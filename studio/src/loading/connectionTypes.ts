// The types of connection, and the fields of their options.

import type { Field } from "../ui/Fields";

export interface ConnectionType {
  readonly label: string;
  readonly purpose: "catalog" | "storage" | "kafka" | "alerts" | "agent";
  readonly fields: readonly Field[];
}

function required(name: string, label: string, placeholder?: string): Field {
  return { name, label, placeholder };
}

function optional(name: string, label: string, placeholder?: string): Field {
  return { name, label, placeholder, isOptional: true };
}

function secret(name: string, label: string): Field {
  return { name, label, kind: "secret", isOptional: true };
}

const LOGIN = [optional("user", "User"), secret("password", "Password")];
const S3 = [
  optional("endpoint", "Storage endpoint"),
  optional("region", "Region"),
  secret("access_key", "Access key"),
  secret("secret_key", "Secret key"),
];
const TLS: Field = {
  name: "sslmode",
  label: "TLS",
  isOptional: true,
  options: [["", "the default"], "disable", "prefer", "require", "verify-full"],
};

function database(label: string, port: string): ConnectionType {
  return {
    label,
    purpose: "catalog",
    fields: [required("host", "Host"), optional("port", "Port", port), optional("database", "Database"), TLS, ...LOGIN],
  };
}

export const CONNECTION_TYPES: Readonly<Record<string, ConnectionType>> = {
  postgres: database("PostgreSQL", "5432"),
  mysql: database("MySQL or MariaDB", "3306"),
  jdbc: { label: "A database by its JDBC URL", purpose: "catalog", fields: [required("jdbc_url", "URL"), ...LOGIN] },
  es: {
    label: "Elasticsearch",
    purpose: "catalog",
    fields: [required("hosts", "Hosts"), ...LOGIN, secret("api_key", "API key")],
  },
  iceberg: {
    label: "Iceberg REST catalog",
    purpose: "catalog",
    fields: [
      required("uri", "URL"),
      optional("warehouse", "Warehouse"),
      secret("token", "Token"),
      secret("credential", "Client id:secret"),
      ...S3,
    ],
  },
  unity: {
    label: "Unity Catalog",
    purpose: "catalog",
    fields: [required("uri", "URL"), optional("catalog", "Catalog"), secret("token", "Token"), ...S3],
  },
  hms: {
    label: "Hive Metastore",
    purpose: "catalog",
    fields: [required("hive_metastore_uris", "URL", "thrift://host:9083"), ...S3],
  },
  s3: { label: "Amazon S3, or a store like it", purpose: "storage", fields: S3 },
  oss: { label: "Alibaba OSS", purpose: "storage", fields: S3 },
  cos: { label: "Tencent COS", purpose: "storage", fields: S3 },
  gcs: {
    label: "Google Cloud Storage",
    purpose: "storage",
    fields: [optional("endpoint", "Endpoint"), secret("service_account_key", "Service account key")],
  },
  azure: {
    label: "Azure Blob Storage",
    purpose: "storage",
    fields: [
      required("account_name", "Account"),
      optional("endpoint", "Endpoint"),
      secret("account_key", "Account key"),
      secret("sas_key", "SAS key"),
    ],
  },
  kafka: {
    label: "Kafka",
    purpose: "kafka",
    fields: [
      required("servers", "Servers", "broker:9092"),
      optional("security_protocol", "Security protocol", "SASL_SSL"),
      optional("sasl_mechanism", "SASL mechanism", "PLAIN"),
      optional("sasl_username", "User"),
      secret("sasl_password", "Password"),
    ],
  },
  webhook: {
    label: "Webhook, for alerts",
    purpose: "alerts",
    fields: [
      { name: "url", label: "URL", kind: "secret" },
      { name: "format", label: "Format", options: ["json", "slack", "discord", "teams"] },
      secret("token", "Token"),
    ],
  },
  smtp: {
    label: "Mail, for alerts",
    purpose: "alerts",
    fields: [
      required("host", "Host"),
      optional("port", "Port", "587"),
      required("sender", "Sender"),
      required("recipients", "Recipients"),
      ...LOGIN,
    ],
  },
  openai: {
    label: "A language model, for the agent",
    purpose: "agent",
    fields: [
      required("base_url", "Base URL", "http://localhost:11434/v1"),
      required("model", "Model"),
      secret("api_key", "API key"),
    ],
  },
};
