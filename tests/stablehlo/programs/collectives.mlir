module @jit_collectives attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["dp"=2, "tp"=2]> {stablehlo.mesh = {axes = [{name = "dp", size = 2 : i64}, {name = "tp", size = 2 : i64}]}}
  func.func public @main(%arg0: tensor<8x8xf32>) -> (tensor<8x8xf32> {jax.result_info = "result[0]"}, tensor<8x32xf32> {jax.result_info = "result[1]"}, tensor<4x8xf32> {jax.result_info = "result[2][0]"}, tensor<4x16xf32> {jax.result_info = "result[2][1]"}, tensor<8x8xf32> {jax.result_info = "result[3]"}, tensor<8x8xf32> {jax.result_info = "result[4]"}, tensor<6x8xf32> {jax.result_info = "result[5][0]"}, tensor<8x8xf32> {jax.result_info = "result[5][1]"}) {
    %0:8 = sdy.manual_computation(%arg0) in_shardings=[<@mesh, [{"dp"}, {"tp"}]>] out_shardings=[<@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>, <@mesh, [{"dp"}, {"tp"}]>] manual_axes={"dp", "tp"} (%arg1: tensor<4x4xf32>) {
      %c = stablehlo.constant dense<1> : tensor<ui32>
      %c_0 = stablehlo.constant dense<2> : tensor<ui32>
      %1 = stablehlo.partition_id : tensor<ui32>
      %2 = stablehlo.divide %1, %c : tensor<ui32>
      %3 = stablehlo.remainder %2, %c_0 : tensor<ui32>
      %4 = stablehlo.convert %3 : (tensor<ui32>) -> tensor<i32>
      %5 = "stablehlo.all_gather"(%arg1) <{all_gather_dim = 1 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 2, 1, 3]]> : tensor<1x4xi64>, use_global_device_ids}> : (tensor<4x4xf32>) -> tensor<4x16xf32>
      %6 = "stablehlo.reduce_scatter"(%arg1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, scatter_dimension = 0 : i64, use_global_device_ids}> ({
      ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
        %18 = stablehlo.add %arg2, %arg3 : tensor<f32>
        stablehlo.return %18 : tensor<f32>
      }) : (tensor<4x4xf32>) -> tensor<2x4xf32>
      %7 = "stablehlo.all_to_all"(%arg1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, concat_dimension = 1 : i64, replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>, split_count = 2 : i64, split_dimension = 0 : i64}> : (tensor<4x4xf32>) -> tensor<2x8xf32>
      %8 = stablehlo.while(%iterArg = %arg1) : tensor<4x4xf32>
      cond {
        %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %18 = stablehlo.reduce(%iterArg init: %cst) applies stablehlo.add across dimensions = [0, 1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<f32>
        %cst_5 = stablehlo.constant dense<2.000000e+02> : tensor<f32>
        %19 = stablehlo.compare LT, %18, %cst_5, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %19 : tensor<i1>
      } do {
        %18 = stablehlo.abs %iterArg : tensor<4x4xf32>
        %cst = stablehlo.constant dense<1.500000e+00> : tensor<f32>
        %19 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x4xf32>
        %20 = stablehlo.multiply %18, %19 : tensor<4x4xf32>
        stablehlo.return %20 : tensor<4x4xf32>
      }
      %c_1 = stablehlo.constant dense<0> : tensor<i32>
      %9 = stablehlo.compare LT, %4, %c_1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %c_2 = stablehlo.constant dense<4> : tensor<i32>
      %10 = stablehlo.add %4, %c_2 : tensor<i32>
      %11 = stablehlo.select %9, %10, %4 : tensor<i1>, tensor<i32>
      %c_3 = stablehlo.constant dense<0> : tensor<i32>
      %12 = stablehlo.dynamic_slice %arg1, %11, %c_3, sizes = [3, 4] : (tensor<4x4xf32>, tensor<i32>, tensor<i32>) -> tensor<3x4xf32>
      %c_4 = stablehlo.constant dense<0> : tensor<i32>
      %13 = stablehlo.compare GT, %4, %c_4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %14 = stablehlo.convert %13 : (tensor<i1>) -> tensor<i32>
      %15 = "stablehlo.case"(%14) ({
        %18 = stablehlo.cosine %arg1 : tensor<4x4xf32>
        stablehlo.return %18 : tensor<4x4xf32>
      }, {
        %18 = stablehlo.sine %arg1 : tensor<4x4xf32>
        stablehlo.return %18 : tensor<4x4xf32>
      }) : (tensor<i32>) -> tensor<4x4xf32>
      %16 = "stablehlo.all_reduce"(%arg1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>, use_global_device_ids}> ({
      ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
        %18 = stablehlo.maximum %arg2, %arg3 : tensor<f32>
        stablehlo.return %18 : tensor<f32>
      }) : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %17 = "stablehlo.collective_permute"(%arg1) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>}> : (tensor<4x4xf32>) -> tensor<4x4xf32>
      sdy.return %16, %5, %6, %7, %17, %8, %12, %15 : tensor<4x4xf32>, tensor<4x16xf32>, tensor<2x4xf32>, tensor<2x8xf32>, tensor<4x4xf32>, tensor<4x4xf32>, tensor<3x4xf32>, tensor<4x4xf32>
    } : (tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x32xf32>, tensor<4x8xf32>, tensor<4x16xf32>, tensor<8x8xf32>, tensor<8x8xf32>, tensor<6x8xf32>, tensor<8x8xf32>)
    return %0#0, %0#1, %0#2, %0#3, %0#4, %0#5, %0#6, %0#7 : tensor<8x8xf32>, tensor<8x32xf32>, tensor<4x8xf32>, tensor<4x16xf32>, tensor<8x8xf32>, tensor<8x8xf32>, tensor<6x8xf32>, tensor<8x8xf32>
  }
}
