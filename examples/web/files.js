// Fetch one of the page's own files. An error page is an error, and not the file's content.

export async function fetchFile(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${String(url).split("/").at(-1)}`);
  return response;
}
