// Sources that are made of others.
#pragma once

#include <functional>

#include "train/data/source.hpp"

namespace opdock::train {

// The examples of several files, one after another. `open` gives each when it is first reached.
std::unique_ptr<Source> chained_source(
    std::vector<std::string> paths,
    std::function<std::unique_ptr<Source>(const std::string&)> open);

// About that share of the examples, or with `takes_rest` all the others. An example's position
// alone decides.
std::unique_ptr<Source> split_source(std::shared_ptr<Source> whole, double share, bool takes_rest);

}  // namespace opdock::train
