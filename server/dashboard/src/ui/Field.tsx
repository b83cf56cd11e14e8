import { type ComponentProps, cloneElement, type ReactElement, type ReactNode, useId } from "react";

type FormProps = Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: () => void };

/** The browser must remember nothing that is typed: it may be a person's id. */
export function Form({ onSubmit, ...rest }: FormProps) {
  return (
    <form
      autoComplete="off"
      spellCheck={false}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      {...rest}
    />
  );
}

type Control = ReactElement<{ id?: string; "aria-describedby"?: string }>;

export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: ReactNode;
  children: Control;
}) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && (
        <p id={`${id}-hint`} className="muted small">
          {hint}
        </p>
      )}
    </div>
  );
}

type Bound<Tag extends "input" | "select", Value> = Omit<
  ComponentProps<Tag>,
  "value" | "onChange"
> & {
  value: Value;
  onChange: (value: Value) => void;
};

export function Input({ onChange, ...rest }: Bound<"input", string>) {
  return <input onChange={(event) => onChange(event.target.value)} {...rest} />;
}

export type Option<Value> = Value | readonly [value: Value, name: string];

export function Select<Value extends string>({
  options,
  onChange,
  ...rest
}: Bound<"select", Value> & { options: readonly Option<Value>[] }) {
  return (
    <select onChange={(event) => onChange(event.target.value as Value)} {...rest}>
      {options.map((option) => {
        const [value, name] = typeof option === "string" ? [option, option] : option;
        return (
          <option key={value} value={value}>
            {name}
          </option>
        );
      })}
    </select>
  );
}

export function Check({ value, onChange, children }: Bound<"input", boolean>) {
  return (
    <label className="check">
      <input type="checkbox" checked={value} onChange={(event) => onChange(event.target.checked)} />
      <span>{children}</span>
    </label>
  );
}

type ChoiceProps<Value> = {
  label: string;
  options: readonly (readonly [Value, string])[];
  value: Value;
  onChange: (value: Value) => void;
};

/** One of a few, all in sight. */
export function Choice<Value extends string>({
  label,
  options,
  value,
  onChange,
}: ChoiceProps<Value>) {
  const group = useId();
  return (
    <div className="choice" role="radiogroup" aria-label={label}>
      {options.map(([option, name]) => (
        <label key={option}>
          <input
            type="radio"
            name={group}
            checked={option === value}
            onChange={() => onChange(option)}
          />
          {name}
        </label>
      ))}
    </div>
  );
}
