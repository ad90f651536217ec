#include "meshfuse/Layout/Box.h"

#include <algorithm>

namespace meshfuse {

int64_t elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    count *= size;
  return count;
}

std::vector<int64_t> rowMajorStrides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

std::string toString(std::span<const int64_t> shape) {
  std::string text = "[";
  for (size_t dim = 0; dim < shape.size(); ++dim)
    text += (dim ? ", " : "") + std::to_string(shape[dim]);
  return text + "]";
}

Box Box::whole(std::span<const int64_t> shape) {
  Box box;
  for (int64_t size : shape)
    box.dims.push_back({0, size});
  return box;
}

Shape Box::shape() const {
  Shape sizes;
  sizes.reserve(dims.size());
  for (Interval interval : dims)
    sizes.push_back(interval.size());
  return sizes;
}

int64_t Box::volume() const {
  int64_t count = 1;
  for (Interval interval : dims)
    count *= interval.size();
  return count;
}

Box Box::intersect(const Box &other) const {
  Box common = *this;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    int64_t begin = std::max(dims[dim].begin, other.dims[dim].begin);
    common.dims[dim] = {begin, std::max(begin, std::min(dims[dim].end, other.dims[dim].end))};
  }
  return common;
}

Box Box::shifted(std::span<const int64_t> offset) const {
  Box moved = *this;
  for (size_t dim = 0; dim < offset.size(); ++dim)
    moved.dims[dim] = {dims[dim].begin + offset[dim], dims[dim].end + offset[dim]};
  return moved;
}

} // namespace meshfuse
