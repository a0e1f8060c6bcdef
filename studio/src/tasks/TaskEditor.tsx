import { type ReactNode, useState } from "react";
import { assetHref, type Facts, isSamePath, lastName, ofTypes, useAssets } from "../api/assets";
import { currentUser } from "../api/login";
import * as quote from "../api/quoting";
import { go, href, Link } from "../state/router";
import { Action } from "../ui/Action";
import { shortName } from "../ui/AssetLink";
import { LOCAL_ZONE, schemaField } from "../ui/choices";
import { DeleteButton } from "../ui/DeleteButton";
import { Editor } from "../ui/editor/Editor";
import { type Field, Input } from "../ui/Fields";
import { Page, Switch } from "../ui/Page";
import { Notice } from "../ui/States";
import { type Definition, definitionOf, scriptOf } from "./definition";
import { type Editing, useDraft } from "./drafts";
import { NextTimes } from "./NextTimes";

const LANGUAGES = ["SQL", "PYTHON", "SHELL"];

const EMPTY: Definition = {
  language: "SQL",
  body: "",
  schedule: "",
  after: [],
  condition: "",
  retries: "",
  timeout: "",
  comment: "",
  timeZone: LOCAL_ZONE,
  place: ["default", "default"],
  properties: new Map(),
};

type TextPart = "schedule" | "timeZone" | "condition" | "retries" | "timeout" | "comment";

interface FormProps {
  editing: Editing;
  /** The task itself, if it exists. */
  path?: quote.Path;
  button: ReactNode;
}

function TaskForm({ editing, path = [], button }: FormProps): ReactNode {
  const { task, original, isChanged, change: onChange, discard } = editing;
  const [discards, setDiscards] = useState(0);
  const { value: assets } = useAssets();
  const others = ofTypes(assets, "task").filter((other) => !isSamePath(other.path, path));
  const input = (field: Field<TextPart>): ReactNode => (
    <Input
      field={{ ...field, isOptional: true }}
      value={task[field.name]}
      onChange={(value) => onChange({ ...task, [field.name]: value })}
    />
  );
  const follow = (other: quote.Path, isChecked: boolean): void =>
    onChange({
      ...task,
      after: isChecked ? [...task.after, other] : task.after.filter((own) => !isSamePath(own, other)),
    });
  return (
    <div className="task-editor">
      <div className="section">
        <div className="row">
          <Switch
            label="Language"
            options={LANGUAGES}
            value={task.language}
            onChange={(language) => onChange({ ...task, language })}
          />
          <div className="actions">
            {isChanged && (
              <DeleteButton
                name="your changes"
                consequence="What you have not saved is lost."
                onConfirm={async () => {
                  discard();
                  setDiscards(discards + 1);
                }}
              />
            )}
            {button}
          </div>
        </div>
        <div className="card">
          <Editor
            key={`${discards} ${original.body}`}
            label="What it runs"
            language={task.language}
            initialText={task.body}
            onChange={(body) => onChange({ ...task, body })}
          />
        </div>
        {task.language !== "SQL" && (
          <Notice>
            A script needs the privilege RUN SCRIPTS, and a server that was started with --allow-scripts. It finds the
            lake at $LAKEBED_URL.
          </Notice>
        )}
      </div>
      <div className="section">
        {input({ name: "schedule", label: "Schedule", placeholder: "15 minutes, or 0 6 * * MON-FRI" })}
        {input({ name: "timeZone", label: "Time zone" })}
        {task.schedule.trim() && <NextTimes schedule={task.schedule} timeZone={task.timeZone} />}
        {others.length > 0 && (
          <fieldset className="field predecessors">
            <legend>Or after these tasks</legend>
            {others.map((other) => (
              <Input
                key={quote.path(other.path)}
                field={{ name: "after", label: shortName(other.path), kind: "checkbox" }}
                value={task.after.some((own) => isSamePath(own, other.path)) ? "on" : ""}
                onChange={(value) => follow(other.path, value !== "")}
              />
            ))}
          </fieldset>
        )}
        {input({ name: "condition", label: "Only when", placeholder: "stream_has_data('changes')" })}
        <div className="row">
          {input({ name: "retries", label: "Retries", placeholder: "0" })}
          {input({ name: "timeout", label: "Timeout", placeholder: "1 hour" })}
        </div>
        <Input
          field={{ name: "vcluster", label: "Cluster", placeholder: "default", isOptional: true }}
          value={task.properties.get("vcluster") ?? ""}
          onChange={(value) => onChange({ ...task, properties: new Map(task.properties).set("vcluster", value) })}
        />
        {input({ name: "comment", label: "Comment" })}
      </div>
    </div>
  );
}

export function NewTask(): ReactNode {
  const editing = useDraft("", EMPTY);
  const { task } = editing;
  const { value: assets } = useAssets();
  const placeOf = (schema: string): quote.Path => quote.parsePaths(schema)[0] ?? [];
  const button = (
    <Action
      label="Create"
      look="primary"
      title="New task"
      fields={[
        { name: "name", label: "Name" },
        schemaField(assets),
        {
          name: "resumes",
          label: "Switch it on now",
          kind: "checkbox",
          initial: task.schedule || task.after.length > 0 ? "on" : "",
        },
      ]}
      sql={({ name, schema, resumes }) =>
        scriptOf(
          [...placeOf(schema), name.trim()],
          { ...task, place: placeOf(schema) },
          false,
          resumes ? "RESUME" : undefined,
        )
      }
      onDone={({ name, schema }) => {
        editing.discard();
        go(assetHref({ path: [...placeOf(schema), name.trim()], type: "task" }));
      }}
    />
  );
  return (
    <Page title="New task" above={<Link to={href(["tasks"])}>Tasks</Link>}>
      <TaskForm editing={editing} button={button} />
    </Page>
  );
}

/** `facts` are those of DESC TASK, and are loaded again while the user edits. */
export function EditTask({ path, facts }: { path: quote.Path; facts: Facts }): ReactNode {
  const editing = useDraft(quote.path(path), definitionOf(facts));
  const { task, original } = editing;
  if (!facts.has("definition") || task.after.some((other) => other.length < 3)) {
    return <Notice>To edit a task, you must be allowed to see its definition and all tasks that it runs after.</Notice>;
  }
  const hasChangedMeanwhile = scriptOf(path, original, true) !== scriptOf(path, definitionOf(facts), true);
  const suspension = facts.get("suspended by alter") === "true" ? "SUSPEND" : undefined;
  const warnings = [
    hasChangedMeanwhile && "Somebody has changed this task since you opened it, and saving undoes that.",
    facts.get("owner") !== currentUser.get() &&
      `It then belongs to you, and runs with your rights and not those of ${facts.get("owner") ?? "the administrator"}.`,
  ];
  const button = (
    <Action
      label="Save"
      look="primary"
      title={`Replace ${lastName(path)}?`}
      description={["Its history stays.", ...warnings].filter(Boolean).join(" ")}
      sql={() => scriptOf(path, task, true, facts.get("state") === "ACTIVE" ? "RESUME" : suspension)}
      onDone={() => {
        editing.discard();
        go(assetHref({ path, type: "task" }));
      }}
    />
  );
  return <TaskForm editing={editing} path={path} button={button} />;
}
