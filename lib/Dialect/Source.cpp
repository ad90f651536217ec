#include "meshfuse/Dialect/Source.h"

#include "Nesting.h"
#include "meshfuse/Support/File.h"
#include "meshfuse/Support/Memory.h"

#include "mlir/Bytecode/BytecodeReader.h"

namespace meshfuse {

Expected<ProgramSource> readProgramSource(const std::string &path) {
  bool isStandardInput = path == "-";
  MF_ASSIGN(std::string bytes, readFile(isStandardInput ? "/dev/stdin" : path));
  return ProgramSource{std::move(bytes), isStandardInput ? "<stdin>" : path};
}

Expected<std::unique_ptr<llvm::MemoryBuffer>> prepareForParser(std::string_view source,
                                                               const std::string &name) {
  llvm::StringRef text = source;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return Error(name, ":1:1: the text is in UTF-16; save it as UTF-8");
  if (text.starts_with("\x89MFX"))
    return Error(name, ": this is an executable, not a program; meshfuse-run takes it");
  text.consume_front("\xEF\xBB\xBF");
  // The copy, and the constants that the parser makes of it.
  if (Status fits = checkHostHasRoom("parsing it", 2 * std::ssize(source)); !fits.ok())
    return fits.error().at(name);
  if (!mlir::isBytecode(llvm::MemoryBufferRef(text, name)))
    MF_TRY(checkNesting(text, name));
  return llvm::MemoryBuffer::getMemBufferCopy(text, name);
}

} // namespace meshfuse
