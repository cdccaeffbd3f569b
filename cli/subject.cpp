#include "cli/subject.hpp"

#include "host/core/text.hpp"

namespace opdock::cli {

Subject::Subject(const Arguments& arguments, LoadedModel::Use use) {
  if (arguments.job.empty()) {
    model_.emplace(arguments, use);
    return;
  }
  host_ = make_host(arguments);
  job_ = train::read_job(arguments.job, host_->registry());
  host::located([&] { return arguments.job; },
                [&] {
                  prepared_.emplace(*host_, job_, plan_options(arguments), alone_);
                  replica_ = prepared_->make_replica();
                });
}

}  // namespace opdock::cli
