// Matrix products by oneDNN, which loads at run time.

#ifndef MESHFUSE_LIB_RUNTIME_CPU_ONEDNN_H
#define MESHFUSE_LIB_RUNTIME_CPU_ONEDNN_H

#include "CPU/Threads.h"
#include "meshfuse/Executable/Kernel.h"

namespace meshfuse::runtime::cpu {

/// A handle to the library, cheap to copy.
class OneDnn {
public:
  static Expected<OneDnn> open();
  /// Says why `multiply` cannot do `product`.
  static Status checkSupported(const ProductKernel &product);

  /// Runs on the threads of `crew`, and on no others.
  Status multiply(const ProductKernel &product, void *const *buffers, const Crew &crew) const;

private:
  struct Functions;
  std::shared_ptr<const Functions> functions;
};

} // namespace meshfuse::runtime::cpu

#endif // MESHFUSE_LIB_RUNTIME_CPU_ONEDNN_H
