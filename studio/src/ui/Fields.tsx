// The fields of a form, which are described as data.

import { type ReactNode, useId } from "react";

export type Values<Name extends string = string> = Readonly<Record<Name, string>>;

/** A value, or a value with the label under which it is offered. */
export type Option = string | readonly [value: string, label: string];

export interface Field<Name extends string = string> {
  readonly name: Name;
  readonly label: string;
  /** A checkbox has the value `on`, or the empty one. */
  readonly kind?: "secret" | "lines" | "checkbox" | "datetime-local";
  readonly options?: readonly Option[];
  readonly initial?: string;
  readonly placeholder?: string;
  readonly hint?: string;
  readonly isOptional?: boolean;
}

function valueOfOption(option: Option): string {
  return typeof option === "string" ? option : option[0];
}

/** The value of each field: what was typed, or else its initial one. A list has only the values that it offers. */
export function valuesOf<Name extends string>(fields: readonly Field<Name>[], typed: Partial<Values>): Values<Name> {
  const valueFor = ({ name, initial, options }: Field): string => {
    const value = typed[name] ?? initial ?? "";
    const offered = options?.map(valueOfOption);
    return !offered || offered.includes(value) ? value : (offered[0] ?? "");
  };
  return Object.fromEntries(fields.map((field) => [field.name, valueFor(field)])) as Values<Name>;
}

export function isComplete(fields: readonly Field[], values: Partial<Values>): boolean {
  return fields.every(({ name, isOptional, kind }) => isOptional || kind === "checkbox" || values[name]?.trim());
}

interface InputProps {
  field: Field;
  value: string;
  onChange: (value: string) => void;
}

export function Input({ field, value, onChange }: InputProps): ReactNode {
  const id = useId();
  const { label, kind, options, placeholder, hint, isOptional } = field;
  if (kind === "checkbox") {
    return (
      <label className="checkbox">
        <input
          type="checkbox"
          checked={value !== ""}
          onChange={(event) => onChange(event.target.checked ? "on" : "")}
        />
        {label}
      </label>
    );
  }
  const common = {
    id,
    value,
    required: !isOptional,
    "aria-describedby": hint ? `${id}-hint` : undefined,
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  const typed = { ...common, placeholder, spellCheck: false, autoComplete: kind === "secret" ? "new-password" : "off" };
  return (
    <div className={kind === "lines" ? "field whole" : "field"}>
      <label htmlFor={id}>{label}</label>
      {options ? (
        <select {...common}>
          {options.map((option) => (
            <option key={valueOfOption(option)} value={valueOfOption(option)}>
              {typeof option === "string" ? option : option[1]}
            </option>
          ))}
        </select>
      ) : kind === "lines" ? (
        <textarea rows={4} {...typed} />
      ) : (
        <input type={kind === "secret" ? "password" : (kind ?? "text")} {...typed} />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface FieldsProps {
  fields: readonly Field[];
  values: Partial<Values>;
  onChange: (name: string, value: string) => void;
}

export function Fields({ fields, values, onChange }: FieldsProps): ReactNode {
  return (
    fields.length > 0 && (
      <div className="fields">
        {fields.map((field) => (
          <Input
            key={field.name}
            field={field}
            value={values[field.name] ?? ""}
            onChange={(value) => onChange(field.name, value)}
          />
        ))}
      </div>
    )
  );
}
