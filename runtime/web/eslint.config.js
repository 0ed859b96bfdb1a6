import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist", "types"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["scripts/**", "test/**", "bench/**"], languageOptions: { globals: globals.node } },
];
