_target_: own_net.Skip
