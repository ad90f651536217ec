// A Clang plugin that hides system headers from clang-tidy's checks. tidy.py builds and loads it.
//
// The first check that asks for a node's parent makes Clang map the whole translation unit, which
// reads all of a precompiled MLIR header back in: some 15 s for each file. The map, like the
// checks, keeps to the traversal scope, which clang-tidy has no option to set.

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

class ScopeSetter : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext &context) override {
    std::vector<clang::Decl *> scope;
    for (clang::Decl *declaration : context.getTranslationUnitDecl()->decls())
      if (!context.getSourceManager().isInSystemHeader(declaration->getLocation()))
        scope.push_back(declaration);
    context.setTraversalScope(scope);
  }
};

class ScopeAction : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance &,
                                                        llvm::StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const clang::CompilerInstance &, const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<ScopeAction> kEntry("tidy-scope", "Hides system headers");

} // namespace
