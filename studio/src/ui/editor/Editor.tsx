import {
  acceptCompletion,
  closeBrackets,
  closeBracketsKeymap,
  moveCompletionSelection,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { highlightSelectionMatches, searchKeymap } from "@codemirror/search";
import { Compartment, type Extension, Prec } from "@codemirror/state";
import { drawSelection, EditorView, highlightSpecialChars, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { type ReactNode, type RefObject, useEffect, useEffectEvent, useRef } from "react";
import { highlighting, LANGUAGES } from "./languages";

const language = new Compartment();

/** Tab takes the chosen completion, or else the first. With none on offer, it leaves the editor. */
function takeCompletion(view: EditorView): boolean {
  return acceptCompletion(view) || (moveCompletionSelection(true)(view) && acceptCompletion(view));
}

const BASICS: Extension = [
  lineNumbers(),
  highlightSpecialChars(),
  history(),
  drawSelection(),
  bracketMatching(),
  closeBrackets(),
  highlightSelectionMatches(),
  highlighting,
  keymap.of([
    ...closeBracketsKeymap,
    ...defaultKeymap,
    ...searchKeymap,
    ...historyKeymap,
    { key: "Tab", run: takeCompletion },
  ]),
  EditorView.cspNonce.of(document.querySelector<HTMLElement>("link[nonce]")?.nonce ?? ""),
];

interface EditorProps {
  label: string;
  language: string;
  /** The editor keeps the text from then on. It and `extensions` are read once. */
  initialText: string;
  extensions?: () => Extension;
  hint?: string;
  onChange: (text: string) => void;
  viewRef?: RefObject<EditorView | null>;
}

export function Editor(props: EditorProps): ReactNode {
  const container = useRef<HTMLDivElement>(null);
  const ownView = useRef<EditorView | null>(null);
  const view = props.viewRef ?? ownView;
  const onChange = useEffectEvent(props.onChange);
  const create = useEffectEvent(
    () =>
      new EditorView({
        parent: container.current ?? undefined,
        doc: props.initialText,
        extensions: [
          Prec.high(props.extensions?.() ?? []),
          BASICS,
          language.of([]),
          props.hint ? placeholder(props.hint) : [],
          EditorView.contentAttributes.of({ "aria-label": props.label, tabindex: "0" }),
          EditorView.updateListener.of((update) => update.docChanged && onChange(update.state.doc.toString())),
        ],
      }),
  );
  useEffect(() => {
    const created = create();
    view.current = created;
    return () => created.destroy();
  }, [view]);
  useEffect(() => {
    view.current?.dispatch({ effects: language.reconfigure(LANGUAGES[props.language] ?? []) });
  }, [view, props.language]);
  return <div ref={container} className="editor" />;
}
