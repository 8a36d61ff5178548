#include "oracle/partition_request.hpp"

namespace fastsgd {
namespace {

struct MessageWriter {
  template <class Number>
  void transfer(const Number& value) {
    message.push_back(static_cast<double>(value));
  }
  void transfer_size(const auto& container) { transfer(container.size()); }
  void transfer_presence(const auto& optional) { transfer(optional.has_value()); }

  std::vector<double> message;
};

struct MessageReader {
  double read() {
    if (message.empty()) throw std::invalid_argument("the partition request is truncated");
    return std::exchange(message, message.subspan(1)).front();
  }
  template <class Number>
  void transfer(Number& value) {
    value = static_cast<Number>(read());
  }
  void transfer_size(auto& container) {
    const double size = read();
    container.resize(static_cast<Index>(std::clamp<double>(size, 0, message.size())));
  }
  void transfer_presence(auto& optional) {
    if (read() != 0) optional.emplace();
  }

  std::span<const double> message;
};

void transfer_request(auto& archive, auto& request) {
  const auto transfer_numbers = [&](auto& numbers) {
    archive.transfer_size(numbers);
    for (auto& number : numbers) archive.transfer(number);
  };
  archive.transfer(request.kind);
  transfer_numbers(request.x);
  transfer_numbers(request.direction);
  archive.transfer(request.curvature_floor);
  archive.transfer_presence(request.features);
  if (request.features) transfer_numbers(*request.features);
  archive.transfer_size(request.infeasible_steps);
  for (auto& step : request.infeasible_steps) transfer_numbers(step);
  archive.transfer_presence(request.output);
  if (request.output) archive.transfer(*request.output);
  archive.transfer_presence(request.relaxation_updates);
  if (!request.relaxation_updates) return;
  archive.transfer_size(*request.relaxation_updates);
  for (auto& update : *request.relaxation_updates) {
    transfer_numbers(update.x);
    archive.transfer(update.allowed_gap);
    archive.transfer(update.is_stalled);
  }
}

}  // namespace

Vector PartitionRequest::serialize() const {
  MessageWriter writer;
  transfer_request(writer, *this);
  return Vector::Map(writer.message.data(), writer.message.size());
}

PartitionRequest PartitionRequest::deserialize(std::span<const double> message) {
  MessageReader reader{message};
  PartitionRequest request{};
  transfer_request(reader, request);
  return request;
}

}  // namespace fastsgd
