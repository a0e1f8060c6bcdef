// Worksheets are files in the user's own volume, so they follow the user to any browser.

import { credentials } from "../api/http";
import type { Path } from "../api/quoting";
import { withoutSecrets } from "../api/secrets";
import { listFiles, newId, OWN_VOLUME, readFileIfPresent, removeFile, writeFile } from "../api/volumes";
import { go, href } from "../state/router";
import { Store } from "../state/store";
import { asError } from "../state/useLoad";
import { tell } from "../ui/toasts";

const FOLDER = "studio/worksheets/";
const PAUSE_BEFORE_SAVING_MILLISECONDS = 1200;

export interface Content {
  readonly title: string;
  readonly text: string;
  /** The catalog and the schema of unqualified names, unless they are the session's defaults. */
  readonly place?: Path;
  /** The workspace that USE WORKSPACE has chosen in the place of the console's. */
  readonly workspace?: string;
  /** The branch that it works on, unless that is the trunk. */
  readonly branch?: string;
}

export interface SheetState extends Content {
  readonly saving: "saved" | "waiting" | Error;
}

export class Sheet {
  readonly state: Store<SheetState>;
  private timer = 0;
  /** Each save waits for the one before it. */
  private lastSave = Promise.resolve();

  /** `stored` is the file as this page has last read or written it. */
  constructor(
    readonly id: string,
    content: Content,
    private stored?: string,
  ) {
    this.state = new Store<SheetState>({ ...content, saving: "saved" });
  }

  private get file(): string {
    return `${FOLDER}${this.id}.json`;
  }

  edit(changes: Partial<Content>): void {
    this.state.patch({ ...changes, saving: "waiting" });
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.save(), PAUSE_BEFORE_SAVING_MILLISECONDS);
  }

  save(): void {
    clearTimeout(this.timer);
    this.lastSave = this.lastSave
      .then(() => this.write())
      .catch((cause: unknown) => this.state.patch({ saving: asError(cause) }));
  }

  private async write(): Promise<void> {
    const state = this.state.get();
    if (state.saving === "saved") {
      return;
    }
    const present = await (await readFileIfPresent(OWN_VOLUME, this.file))?.text();
    const wanted = JSON.stringify({
      title: state.title,
      text: withoutSecrets(state.text),
      place: state.place,
      workspace: state.workspace,
      branch: state.branch,
    });
    if (present !== undefined && present !== this.stored && present !== wanted) {
      const other = contentOf(present, this.id);
      await add({ ...other, title: `${other.title} (from another tab)` }).write();
      tell("This worksheet was changed in another tab too. That version is kept as a copy.");
    }
    await writeFile(OWN_VOLUME, this.file, wanted, true);
    this.stored = wanted;
    if (this.state.get() === state) {
      this.state.patch({ saving: "saved" });
    }
  }

  async remove(): Promise<void> {
    clearTimeout(this.timer);
    await this.lastSave;
    if (await readFileIfPresent(OWN_VOLUME, this.file)) {
      await removeFile(OWN_VOLUME, this.file);
    }
    this.state.patch({ saving: "saved" });
    sheets.set(sheets.get().filter((sheet) => sheet !== this));
  }
}

/** The newest comes first. */
export const sheets = new Store<readonly Sheet[]>([]);

/** A file that somebody has put there by hand is shown as it is. */
function contentOf(file: string, id: string): Content {
  try {
    const { title, text, place, workspace, branch } = JSON.parse(file);
    if (typeof title === "string" && typeof text === "string") {
      return {
        title,
        text,
        place: Array.isArray(place) ? place.map(String) : undefined,
        workspace: workspace && String(workspace),
        branch: branch && String(branch),
      };
    }
  } catch {
    // It is no JSON.
  }
  return { title: id, text: file };
}

/** Reads the worksheets that this page does not have yet. */
export async function loadSheets(): Promise<true> {
  const files = await listFiles(OWN_VOLUME, FOLDER);
  const ids = files.flatMap(({ path }) => /^([^/]+)\.json$/.exec(path.slice(FOLDER.length))?.[1] ?? []);
  const isNew = (id: string): boolean => sheets.get().every((sheet) => sheet.id !== id);
  const read = ids.filter(isNew).map(async (id) => {
    const file = await (await readFileIfPresent(OWN_VOLUME, `${FOLDER}${id}.json`))?.text();
    return file === undefined ? [] : [new Sheet(id, contentOf(file, id), file)];
  });
  const found = (await Promise.all(read)).flat().filter(({ id }) => isNew(id));
  sheets.set([...sheets.get(), ...found].sort((left, right) => (left.id < right.id ? 1 : -1)));
  return true;
}

function add(content: Content): Sheet {
  const sheet = new Sheet(newId(), content);
  sheet.edit({});
  sheets.set([sheet, ...sheets.get()]);
  return sheet;
}

export function openNewSheet(content: Partial<Content> = {}): Sheet {
  const sheet = add({ title: "Untitled", text: "", ...content });
  sheet.save();
  go(href(["worksheets", sheet.id]));
  return sheet;
}

// What could not be saved while the login had ended is saved once there is a new one.
credentials.subscribe(() => {
  for (const sheet of credentials.get().hasExpired ? [] : sheets.get()) {
    sheet.save();
  }
});

addEventListener("beforeunload", (event) => {
  for (const sheet of sheets.get().filter(({ state }) => state.get().saving !== "saved")) {
    sheet.save();
    event.preventDefault();
  }
});
