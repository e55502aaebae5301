const { configs } = require("@eslint/js");

// The type checker knows the browser's and Node's names, and so finds the undefined ones.
module.exports = [{ ignores: ["**/target", "admin/assets/vendor"] }, configs.recommended, { rules: { "no-undef": "off" } }];
