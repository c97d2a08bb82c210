// The module hook behind `onClass` in hooks.cjs. It adds one line at the end of the class's module.
const wanted = new URL(import.meta.url).searchParams;
const name = wanted.get("name");
const declaration = new RegExp(`^(export default )?class ${name} |^(var|let|const) ${name} = class `, "m");

export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (loaded.format !== "module" || !url.includes(wanted.get("folder"))) return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!declaration.test(source)) return loaded;
  return { ...loaded, source: `${source}\n;globalThis[Symbol.for("jumar.onClass")]?.(${name});\n` };
}
