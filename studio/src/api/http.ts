// Every request goes to the public HTTP API, with the user's token in a header. The console has no cookie, so a
// request that another site forges carries no rights.

import { Store } from "../state/store";

export interface ErrorBody {
  readonly message: string;
  readonly kind: string;
}

export class ApiError extends Error {
  readonly kind: string;

  constructor({ message, kind }: ErrorBody) {
    super(message);
    this.kind = kind;
  }
}

export function hasKind(error: unknown, kind: string): boolean {
  return error instanceof ApiError && error.kind === kind;
}

export interface Credentials {
  /** The value of the header `Authorization`. */
  readonly authorization: string;
  readonly workspace: string;
  /** Whether the server has stopped accepting them. */
  readonly hasExpired: boolean;
}

export const credentials = new Store<Credentials>({ authorization: "", workspace: "", hasExpired: false });

export interface RequestOptions {
  readonly method?: string;
  readonly body?: BodyInit;
  readonly parameters?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal | undefined;
  /** It takes the place of the stored credentials. */
  readonly authorization?: string;
  /** Whether the request should outlive the page. */
  readonly keepalive?: boolean;
}

/** The parameter that puts a new session into the chosen workspace. */
export function inWorkspace(): Record<string, string> {
  const { workspace } = credentials.get();
  return workspace ? { workspace } : {};
}

/** The server's response, whatever its status. */
export async function send(path: string, options: RequestOptions = {}): Promise<Response> {
  const { parameters, authorization, ...rest } = options;
  const stored = credentials.get().authorization;
  const response = await fetch(`/api/v1/${path}?${new URLSearchParams(parameters)}`, {
    method: "POST",
    ...rest,
    headers: { Authorization: authorization ?? stored },
    credentials: "omit",
  }).catch((cause: unknown) => {
    const message = "The server has not answered. If this was a change, look whether it was made before you repeat it.";
    throw options.signal?.aborted ? cause : new ApiError({ message, kind: "Unreachable" });
  });
  if (response.status === 401 && !authorization && stored === credentials.get().authorization) {
    credentials.patch({ hasExpired: true });
  }
  return response;
}

export async function checked(response: Response): Promise<Response> {
  if (response.ok) {
    return response;
  }
  // A proxy may answer in the server's place.
  const body: { error?: ErrorBody } = await response.json().catch(() => ({}));
  throw new ApiError(body.error ?? { message: `The server has answered ${response.status}.`, kind: "Storage" });
}

export async function request(path: string, options?: RequestOptions): Promise<Response> {
  return checked(await send(path, options));
}

export async function requestJson<T>(path: string, options?: RequestOptions): Promise<T> {
  return (await request(path, options)).json();
}
