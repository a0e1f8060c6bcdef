import { hasKind, inWorkspace, request, requestJson } from "./http";

/** The name of the user's own volume. */
export const OWN_VOLUME = "~";

export interface VolumeFile {
  readonly path: string;
  readonly size: number;
  readonly modified_micros: number;
}

function call(method: string, volume: string, file: string, body?: BodyInit): Promise<Response> {
  return request(address(volume, file), { method, body, parameters: inWorkspace() });
}

function address(volume: string, file: string): string {
  return `volumes/${[volume, ...file.split("/")].map(encodeURIComponent).join("/")}`;
}

/** The files beneath `folder`, which is empty or ends in a slash. */
export async function listFiles(volume: string, folder: string): Promise<VolumeFile[]> {
  const options = { method: "GET", parameters: inWorkspace() };
  return (await requestJson<{ files: VolumeFile[] }>(address(volume, folder), options)).files;
}

export async function readFile(volume: string, file: string): Promise<Blob> {
  return (await call("GET", volume, file)).blob();
}

export async function readFileIfPresent(volume: string, file: string): Promise<Blob | undefined> {
  return readFile(volume, file).catch((cause: unknown) =>
    hasKind(cause, "NotFound") ? undefined : Promise.reject(cause),
  );
}

export async function writeFile(volume: string, file: string, body: BodyInit, overwrites: boolean): Promise<void> {
  const parameters = { ...inWorkspace(), overwrite: String(overwrites) };
  await request(address(volume, file), { method: "PUT", body, parameters });
}

export async function removeFile(volume: string, file: string): Promise<void> {
  await call("DELETE", volume, file);
}

/** A name that no other file has. Names that are made later sort later. */
export function newId(): string {
  const [random = 0] = crypto.getRandomValues(new Uint32Array(1));
  return Date.now().toString(36) + random.toString(36);
}
