// The IDX format of MNIST and its kin, plain or gzip.
#pragma once

#include <string>

#include "train/data/dataset.hpp"

namespace opdock::train {

// Images of rank 3 get a channel axis.
Dataset read_idx_dataset(host::Allocator& allocator, const std::string& images,
                         const std::string& labels);

}  // namespace opdock::train
