// Buttons that change the lake. Each shows the SQL that it runs.

import type { LucideIcon } from "lucide-react";
import { type ReactNode, type SyntheticEvent, useState } from "react";
import type { Result } from "../api/results";
import { withoutSecrets } from "../api/secrets";
import { act } from "../api/sql";
import { asError } from "../state/useLoad";
import { useWork } from "../state/useWork";
import { Code } from "./Code";
import { Dialog } from "./Dialog";
import { type Field, Fields, isComplete, type Values, valuesOf } from "./Fields";
import { Failure } from "./States";
import { tell, tellFailure } from "./toasts";

/** The statement that `compose` makes, or why it cannot. */
export function composed(compose: () => string): { sql: string; problem?: Error } {
  try {
    return { sql: compose() };
  } catch (cause) {
    return { sql: "", problem: asError(cause) };
  }
}

export function tellResult(result: Result): void {
  tell(result.kind === "done" && result.message !== "committed" ? result.message : "Done");
}

interface ButtonProps {
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "danger";
}

/** A button for something harmless, which runs at once. */
export function Command({ label, icon: Icon, look, sql }: ButtonProps & { sql: string }): ReactNode {
  const { isBusy, start } = useWork();
  const run = (): void => start(() => act(sql).then(tellResult, tellFailure));
  return (
    <button type="button" className={look} title={sql} aria-disabled={isBusy} onClick={isBusy ? undefined : run}>
      {isBusy ? <span className="spinner" /> : Icon && <Icon aria-hidden />}
      {label}
    </button>
  );
}

interface FormProps<Name extends string> extends ButtonProps {
  title: string;
  description?: ReactNode;
  /** A function may choose the fields by what has been typed so far. */
  fields?: readonly Field<Name>[] | ((typed: Partial<Values>) => readonly Field<Name>[]);
  sql: (values: Values<NoInfer<Name>>) => string;
  /** The label of the button that runs it. */
  verb?: string;
  /** It runs the statement in the place of `act`. */
  run?: (sql: string, values: Values<NoInfer<Name>>) => Promise<Result>;
  /** What the dialog then shows. Without it, the dialog closes. */
  showResult?: (result: Result) => ReactNode;
  onDone?: (values: Values<NoInfer<Name>>) => void;
}

function Form<Name extends string>(props: FormProps<Name> & { onClose: () => void }): ReactNode {
  const { title, description, verb, label, look, run = act, showResult, onDone, onClose } = props;
  const [typed, setTyped] = useState<Partial<Values>>({});
  const [result, setResult] = useState<Result>();
  const { isBusy, error, start } = useWork();
  const fields = typeof props.fields === "function" ? props.fields(typed) : (props.fields ?? []);
  const values = valuesOf(fields, typed);
  const { sql, problem } = composed(() => (isComplete(fields, values) ? props.sql(values) : ""));
  const submit = (event: SyntheticEvent): void => {
    event.preventDefault();
    event.stopPropagation();
    // The fields may ask for no change.
    if (!sql && isComplete(fields, values)) {
      onClose();
      return;
    }
    start(async () => {
      const outcome = await run(sql, values);
      if (showResult) {
        setResult(outcome);
      } else {
        tellResult(outcome);
        onClose();
      }
      onDone?.(values);
    });
  };
  return (
    <Dialog title={title} onClose={onClose}>
      {result ? (
        showResult?.(result)
      ) : (
        <form onSubmit={submit}>
          {description && <p>{description}</p>}
          <Fields fields={fields} values={values} onChange={(name, value) => setTyped({ ...typed, [name]: value })} />
          {sql && <Code text={withoutSecrets(sql)} />}
          {(problem ?? error) && <Failure error={problem ?? error ?? ""} />}
          <div className="actions">
            <button type="button" data-first onClick={onClose}>
              {isBusy ? "Do not wait" : "Cancel"}
            </button>
            <button
              type="submit"
              className={look === "danger" ? "primary danger" : "primary"}
              disabled={isBusy || !!problem}
            >
              {isBusy && <span className="spinner" />}
              {verb ?? label}
            </button>
          </div>
        </form>
      )}
    </Dialog>
  );
}

/** A button that first opens a dialog, with any fields and the statement that they make. */
export function Action<Name extends string = never>(props: FormProps<Name>): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const { label, icon: Icon, look } = props;
  return (
    <>
      <button type="button" className={look} onClick={() => setOpen(true)}>
        {Icon && <Icon aria-hidden />}
        {label}
      </button>
      {isOpen && <Form {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

interface DropProps {
  /** A noun as DROP takes it, in small letters. */
  kind: string;
  name: string;
  quoted: string;
  consequence?: string;
  onDone?: () => void;
}

export function Drop({ kind, name, quoted, consequence = "This cannot be undone.", onDone }: DropProps): ReactNode {
  return (
    <Action
      label="Drop"
      look="danger"
      title={`Drop ${kind} ${name}?`}
      description={consequence}
      sql={() => `DROP ${kind.toUpperCase()} ${quoted}`}
      onDone={onDone}
    />
  );
}

/** The button that suspends what is at work, or resumes what is not. */
export function SuspendOrResume({ object, isSuspended }: { object: string; isSuspended: boolean }): ReactNode {
  return (
    <Command label={isSuspended ? "Resume" : "Suspend"} sql={`ALTER ${object} ${isSuspended ? "RESUME" : "SUSPEND"}`} />
  );
}
