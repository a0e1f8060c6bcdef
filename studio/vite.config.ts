import { defineConfig } from "vite";

// The server has the page, so the build is one script and one style sheet.
export default defineConfig({
  build: {
    target: "es2023",
    cssCodeSplit: false,
    modulePreload: false,
    license: { fileName: "licenses.txt" },
    chunkSizeWarningLimit: 1200,
    rolldownOptions: {
      input: "src/main.tsx",
      output: { entryFileNames: "studio.js", assetFileNames: "studio.[ext]" },
      // The directives of React's server components mean nothing in a browser.
      checks: { moduleLevelDirective: false },
    },
  },
});
