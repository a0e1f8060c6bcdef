// What has been typed into the editor of a task outlasts a visit to another page, until it is saved or discarded.

import { Store, useStore } from "../state/store";
import type { Definition } from "./definition";

interface Draft {
  /** The task as it was when the editing began. */
  readonly original: Definition;
  readonly task: Definition;
}

const drafts = new Store<ReadonlyMap<string, Draft>>(new Map());

export interface Editing extends Draft {
  readonly isChanged: boolean;
  readonly change: (task: Definition) => void;
  readonly discard: () => void;
}

/** The draft under `key`. Until something is changed, that is the `stored` task. */
export function useDraft(key: string, stored: Definition): Editing {
  const draft = useStore(drafts).get(key);
  const { original, task } = draft ?? { original: stored, task: stored };
  return {
    original,
    task,
    isChanged: draft !== undefined,
    change: (changed) => drafts.set(new Map(drafts.get()).set(key, { original, task: changed })),
    discard: () => drafts.set(new Map([...drafts.get()].filter(([other]) => other !== key))),
  };
}

addEventListener("beforeunload", (event) => drafts.get().size > 0 && event.preventDefault());
