// The conversation with the agent. The server only passes messages to the model. This module runs the calls that the
// model asks for, and one that writes only once the user has approved it.

import { inWorkspace, request, requestJson } from "../api/http";
import { type Result, readResult } from "../api/results";
import { Store } from "../state/store";
import { asError, reloadAll } from "../state/useLoad";

/** After so many replies without a word from the user, the agent stops. */
const MAX_STEPS = 20;
const WRITING_TOOL = "execute";

interface ToolCall {
  readonly id?: string;
  readonly function?: { readonly name?: unknown; readonly arguments?: unknown };
}

interface Reply {
  readonly content?: unknown;
  readonly tool_calls?: readonly ToolCall[] | null;
}

export interface Call {
  readonly kind: "call";
  readonly tool: string;
  readonly input: Readonly<Record<string, unknown>>;
  readonly state: "awaiting approval" | "running" | "done" | "rejected";
  readonly result?: Result;
  readonly error?: Error;
}

export type Item = Call | { readonly kind: "question" | "answer" | "failure" | "warning"; readonly text: string };

export const conversation = new Store<{ items: readonly Item[]; isBusy: boolean }>({ items: [], isBusy: false });

/** The messages as Chat Completions takes them. */
let messages: object[] = [];
let controller = new AbortController();
let settleApproval: ((isApproved: boolean) => void) | undefined;

function append(item: Item): void {
  conversation.patch({ items: [...conversation.get().items, item] });
}

function replaceLast(item: Item): void {
  conversation.patch({ items: [...conversation.get().items.slice(0, -1), item] });
}

/** Answers the call that awaits approval. */
export function decide(isApproved: boolean): void {
  settleApproval?.(isApproved);
  settleApproval = undefined;
}

function inputOf(given: unknown): Call["input"] {
  const input: unknown = typeof given === "string" ? JSON.parse(given || "{}") : (given ?? {});
  if (typeof input !== "object" || input === null || Array.isArray(input)) {
    throw new Error("The arguments of a tool must be a JSON object.");
  }
  return input as Call["input"];
}

/** Runs a call, and returns what the model is told of it. What is sent is exactly what the user is shown. */
async function runCall({ function: asked }: ToolCall, signal: AbortSignal): Promise<string> {
  const writes = asked?.name === WRITING_TOOL;
  let call: Call = { kind: "call", tool: String(asked?.name), input: {}, state: "running" };
  const update = (changes: Partial<Call>): void => {
    call = { ...call, ...changes };
    replaceLast(call);
  };
  append(call);
  try {
    update({ input: inputOf(asked?.arguments) });
    if (!/^[a-z_]+$/.test(call.tool)) {
      throw new Error(`There is no tool ${call.tool}.`);
    }
    if (writes) {
      update({ state: "awaiting approval" });
      const isApproved = await new Promise<boolean>((settle) => {
        settleApproval = settle;
      });
      update({ state: isApproved ? "running" : "rejected" });
      if (!isApproved) {
        return "The user has rejected this statement, and it was not run.";
      }
    }
    // A change is not given up halfway, or nobody would know whether it was made.
    const options = {
      body: JSON.stringify(call.input),
      parameters: { ...inWorkspace(), allow_writes: String(writes) },
      signal: writes ? undefined : signal,
    };
    const answer = await (await request(`agent/tools/${call.tool}`, options)).text();
    update({ state: "done", result: await readResult(new Response(answer)) });
    if (writes) {
      reloadAll();
    }
    return answer;
  } catch (cause) {
    const error = signal.aborted && !writes ? new Error("It was stopped.") : asError(cause);
    update({ state: "done", error });
    return `Error: ${error.message}`;
  }
}

function hasResultSinceQuestion(): boolean {
  const { items } = conversation.get();
  const since = items.slice(items.findLastIndex(({ kind }) => kind === "question"));
  return since.some((item) => item.kind === "call" && item.result !== undefined);
}

async function converse(connection: string, signal: AbortSignal): Promise<void> {
  for (let step = 0; step < MAX_STEPS; step++) {
    const body = JSON.stringify({ connection, messages });
    const { message } = await requestJson<{ message: Reply }>("agent/reply", {
      body,
      parameters: inWorkspace(),
      signal,
    });
    const calls = Array.isArray(message.tool_calls) ? message.tool_calls.filter(Boolean) : [];
    const text = typeof message.content === "string" ? message.content.trim() : "";
    messages.push(message);
    if (text || calls.length === 0) {
      append(text ? { kind: "answer", text } : { kind: "failure", text: "The model has answered with nothing." });
    }
    if (calls.length === 0) {
      if (text && !hasResultSinceQuestion()) {
        append({ kind: "warning", text: "No query has given a result for this answer, so it may be made up." });
      }
      return;
    }
    // Each call needs an answer, or the endpoint refuses the rest of the conversation.
    for (const call of calls) {
      const content = signal.aborted ? "The user has stopped this." : await runCall(call, signal);
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
  throw new Error(`The agent has stopped after ${MAX_STEPS} steps. Tell it to go on if it should.`);
}

export async function ask(connection: string, question: string): Promise<void> {
  controller = new AbortController();
  const { signal } = controller;
  messages.push({ role: "user", content: question });
  append({ kind: "question", text: question });
  conversation.patch({ isBusy: true });
  await converse(connection, signal).catch((cause: unknown) =>
    append({ kind: "failure", text: signal.aborted ? "You have stopped the agent." : asError(cause).message }),
  );
  conversation.patch({ isBusy: false });
}

export function stop(): void {
  controller.abort();
  decide(false);
}

export function startAnew(): void {
  messages = [];
  conversation.patch({ items: [] });
}
