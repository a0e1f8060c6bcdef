// The way to any module or asset by its name, from the keyboard.
// biome-ignore-all lint/a11y/useFocusableInteractive: The input has the focus, and names its active option.
// biome-ignore-all lint/a11y/useKeyWithClickEvents: The input handles the keys.

import { type LucideIcon, Search } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useId, useState } from "react";
import { assetHref, useAssets } from "../api/assets";
import { go, href } from "../state/router";
import { shortName } from "../ui/AssetLink";
import { Dialog } from "../ui/Dialog";
import { iconOf } from "../ui/icons";
import { MODULES } from "./modules";

const MAX_OPTIONS = 10;

interface Destination {
  readonly label: string;
  readonly detail: string;
  readonly icon: LucideIcon;
  readonly to: string;
}

export function Palette({ onClose }: { onClose: () => void }): ReactNode {
  const id = useId();
  const [text, setText] = useState("");
  const [position, setPosition] = useState(0);
  const { value: assets = [] } = useAssets();
  const words = text.toLowerCase().split(/\s+/);
  const all: Destination[] = [
    ...MODULES.map(({ id, label, icon }) => ({ label, detail: "page", icon, to: href([id]) })),
    ...assets.map((asset) => ({
      label: shortName(asset.path),
      detail: asset.type,
      icon: iconOf(asset.type),
      to: assetHref(asset),
    })),
  ];
  const options = all
    .filter(({ label }) => words.every((word) => label.toLowerCase().includes(word)))
    .slice(0, MAX_OPTIONS);
  if (text.trim()) {
    options.push({
      label: `Search columns and comments for “${text}”`,
      detail: "",
      icon: Search,
      to: href(["catalog"], { search: text }),
    });
  }
  const choose = ({ to }: Destination): void => {
    onClose();
    go(to);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const chosen = options[position];
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      setPosition((position + (event.key === "ArrowDown" ? 1 : options.length - 1)) % options.length);
    } else if (event.key === "Enter" && chosen) {
      event.preventDefault();
      choose(chosen);
    }
  };
  return (
    <Dialog title="Go to" shape="palette" onClose={onClose}>
      <input
        role="combobox"
        aria-label="A page or an asset"
        aria-expanded
        aria-controls={id}
        aria-activedescendant={`${id}-${position}`}
        placeholder="A page, a table, a task…"
        value={text}
        onKeyDown={onKeyDown}
        onChange={(event) => {
          setText(event.target.value);
          setPosition(0);
        }}
      />
      <div id={id} role="listbox" aria-label="Matches">
        {options.map((option, index) => (
          <div
            key={option.to + option.label}
            id={`${id}-${index}`}
            role="option"
            aria-selected={index === position}
            onClick={() => choose(option)}
          >
            <option.icon aria-hidden />
            <span>{option.label}</span>
            <small>{option.detail}</small>
          </div>
        ))}
      </div>
    </Dialog>
  );
}
