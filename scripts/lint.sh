# shellcheck shell=bash
# For ./dev, in the repository's root: the linters, and the generated reference that they check.

# tablegen_page FILE.td FLAG...
tablegen_page() {
  local llvm
  llvm=$(llvm-config-22 --prefix)
  printf '<!-- Generated from %s by ./dev docs. -->\n\n' "$1"
  "$llvm/bin/mlir-tblgen" -I include -I "$llvm/include" "$@" | sed '/^\[TOC\]$/d' | cat -s
}

# write_reference FOLDER
write_reference() {
  mkdir -p "$1" &&
    tablegen_page include/meshfuse/Dialect/Ops.td -gen-dialect-doc -dialect=mf >"$1/ops.md" &&
    tablegen_page include/meshfuse/Transforms/Passes.td -gen-pass-doc >"$1/passes.md"
}

lint_reference() {
  write_reference build/reference || return
  diff -r -q build/reference docs/reference && return
  echo "docs/reference is stale: run ./dev docs"
  return 1
}

lint_clang_format() {
  find include lib scripts test tools \( -name '*.h' -o -name '*.cpp' -o -name '*.cu' \) \
    -exec clang-format-22 --dry-run --Werror {} +
}

# clang-tidy reads the build's generated and precompiled headers.
lint_clang_tidy() { build --quiet && .venv/bin/python scripts/tidy.py; }

lint_ruff() { .venv/bin/ruff check --quiet; }
lint_ruff_format() { .venv/bin/ruff format --quiet --diff; }
lint_mypy() { .venv/bin/mypy --no-error-summary; }
lint_shellcheck() { shellcheck --external-sources dev .ci/run scripts/*.sh; }

run_linters() {
  require build python lint
  make_venv
  local linter passed=0 failed=0
  for linter in clang_format ruff ruff_format mypy shellcheck reference clang_tidy; do
    if "lint_$linter"; then
      echo "ok      ${linter//_/-}"
      ((++passed))
    else
      echo "FAILED  ${linter//_/-}"
      ((++failed))
    fi
  done
  echo "lint: $passed passed, $failed failed"
  ((failed == 0))
}
