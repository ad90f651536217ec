#include "ArrayPool.h"

#include <mutex>

namespace meshfuse {

struct ArrayPool::Shelf {
  /// Enough for a few threads that each hold a result while they ask for the next.
  static constexpr size_t kCapacity = 4;

  std::optional<Array> pop() {
    std::scoped_lock lock(mutex);
    if (arrays.empty())
      return std::nullopt;
    Array array = std::move(arrays.back());
    arrays.pop_back();
    return array;
  }

  void push(Array array) {
    std::scoped_lock lock(mutex);
    if (arrays.size() < kCapacity)
      arrays.push_back(std::move(array));
  }

  std::mutex mutex;
  std::vector<Array> arrays;
};

ArrayPool::ArrayPool(Platform platform, TensorLayout layout)
    : platform(std::move(platform)), layout(std::move(layout)), shelf(std::make_shared<Shelf>()) {}

Expected<Array> ArrayPool::take() {
  std::optional<Array> array = shelf->pop();
  if (!array) {
    MF_ASSIGN(array, Array::allocate(platform, layout));
  }
  // The caller gets the same storage under a count of its own, whose end returns the array.
  Array::Storage *storage = array->storage.get();
  auto giveBack = [array = std::move(*array), home = std::weak_ptr(shelf)](const void *) mutable {
    if (std::shared_ptr<Shelf> alive = home.lock())
      alive->push(std::move(array));
  };
  return Array(std::shared_ptr<Array::Storage>(storage, std::move(giveBack)));
}

} // namespace meshfuse
