// For all the JavaScript in the repository. `npm run lint` runs it from the root, where these paths start.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target", "runtime/web/dist", "runtime/web/types"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["runtime/web/{scripts,test,bench}/**", "**/*.mjs"], languageOptions: { globals: globals.node } },
];
